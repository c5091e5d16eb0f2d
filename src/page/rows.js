function sortBy(head) {
  const table = head.closest("table");
  const direction = head.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  head.ariaSort = direction > 0 ? "ascending" : "descending";
  const cell = (body) => body.rows[0].cells[head.cellIndex];
  const order = (a, b) =>
    "key" in a.dataset ? a.dataset.key - b.dataset.key : a.textContent.localeCompare(b.textContent);
  table.append(...[...table.tBodies].sort((a, b) => direction * order(cell(a), cell(b))));
}
function toggle(body) {
  const wasOpen = body.rows.length > 1;
  if (wasOpen) body.rows[1].remove();
  else body.append(body.querySelector("template").content.cloneNode(true));
  body.querySelector("button").ariaExpanded = !wasOpen;
}
document.addEventListener("click", ({ target }) => {
  const head = target.closest(".rows th");
  const row = target.closest(".rows > tbody > tr:first-child");
  if (head) sortBy(head);
  else if (row) toggle(row.parentElement);
});
