function select(event) {
  const eclass = event.target.closest(".eclass");
  if (!eclass) return;
  const figure = eclass.closest("figure");
  const id = eclass.dataset.id;
  for (const part of figure.querySelectorAll(".eclass, .arrow")) {
    part.classList.toggle("selected", Object.values(part.dataset).includes(id));
  }
  figure.querySelector("pre").textContent = eclass.querySelector("desc").textContent;
}
document.addEventListener("click", select);
document.addEventListener("keydown", (event) => event.key === "Enter" && select(event));
