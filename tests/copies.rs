//! Code that is shared or copied keeps what each instance relied on.

use crate::support::optimize;

fn optimized(module: &str) -> String {
    optimize("-", &format!("target triple = \"x86_64-unknown-linux-gnu\"\n{module}"), &[]).0
}

/// Enough like code to be worth sharing. Its results are named after the instance.
fn calls(instance: char) -> String {
    let call = |at| format!("%{instance}{at} = call i64 @next(i64 {}, i64 {})\n", at + 3, at + 40);
    (0..9).map(call).collect()
}

fn count_of_calls(function: &str) -> usize {
    let module = format!("declare i64 @next(i64, i64)\ndeclare void @show(...)\n{function}");
    optimized(&module).matches("call i64 @next").count()
}

#[test]
fn no_region_is_shared_across_a_call_that_returns_twice() {
    let show = |instance: char| {
        let args: Vec<_> = (0..9).map(|at| format!("i64 %{instance}{at}")).collect();
        format!("call void (...) @show({})", args.join(", "))
    };
    let function = |attribute: &str| {
        format!(
            "declare i1 @save() {attribute}
            define void @f(i1 %c) minsize {{
              br i1 %c, label %out, label %go
            out: ret void
            go: {} %saved = call i1 @save()
              br i1 %saved, label %first, label %again
            first: {} {} ret void
            again: {} unreachable
            }}",
            calls('a'),
            calls('b'),
            show('b'),
            show('a')
        )
    };
    assert!(count_of_calls(&function("")) < 18);
    assert_eq!(count_of_calls(&function("returns_twice")), 18);
}

#[test]
fn an_invokes_result_is_carried_through_a_region_that_its_handler_shares() {
    let function = format!(
        "declare i32 @ask()
        declare i32 @personality(...)
        define i32 @f() minsize personality ptr @personality {{
          %v = invoke i32 @ask() to label %x unwind label %y
        x: {} call void (...) @show(i32 %v)
          ret i32 %v
        y: %l = landingpad {{ptr, i32}} cleanup
          {} resume {{ptr, i32}} %l
        }}",
        calls('a'),
        calls('b')
    );
    assert_eq!(count_of_calls(&function), 9);
}

#[test]
fn a_dynamic_slot_is_not_carried_through_a_shared_region() {
    let function = format!(
        "define void @f(i1 %c, i64 %n) minsize {{
          br i1 %c, label %x, label %y
        x: %slot = alloca i8, i64 %n
          {} call void (...) @show(ptr %slot)
          ret void
        y: {} unreachable
        }}",
        calls('a'),
        calls('b')
    );
    assert_eq!(count_of_calls(&function), 18);
}

#[test]
fn calls_merge_only_if_their_fast_math_flags_agree() {
    let calls = |flags: &str| {
        let rest = "call void @h(float 1.0)\ncall void @h(float 2.0)\nbr label %join";
        let output = optimized(&format!(
            "declare float @g(float)
            declare void @h(float)
            define float @f(i1 %c, float %x, float %y) minsize {{
              br i1 %c, label %a, label %b
            a: %p = call nnan float @g(float %x)
              {rest}
            b: %q = call {flags} float @g(float %y)
              {rest}
            join: %r = phi float [%p, %a], [%q, %b]
              ret float %r
            }}"
        ));
        output.matches("float @g(float %").count()
    };
    assert_eq!((calls("nnan"), calls("")), (1, 2));
}

#[test]
fn an_access_with_unknown_metadata_is_not_copied() {
    let stores = |metadata: &str| {
        let output = optimized(&format!(
            "define void @f(ptr %p) !prof !{{!\"function_entry_count\", i64 1000}} {{
            entry: br label %loop
            loop: %i = phi i64 [0, %entry], [%n, %loop]
              %a = getelementptr i32, ptr %p, i64 %i
              store atomic i32 0, ptr %a monotonic, align 4 {metadata}
              %n = add i64 %i, 1
              %done = icmp eq i64 %n, 256
              br i1 %done, label %out, label %loop, !prof !{{!\"branch_weights\", i32 1000, i32 255000}}
            out: ret void
            }}"
        ));
        output.matches("store ").count()
    };
    assert!(stores("") > 1);
    assert_eq!(stores(", !pcsections !{!\"atomics\"}"), 1);
}

#[test]
fn a_guess_unrolls_neither_a_search_nor_what_a_vector_loop_leaves() {
    let is_unrolled = |exit: &str, hint: &str| {
        let padding = "store volatile i8 0, ptr %p\n".repeat(40);
        let output = optimized(&format!(
            "define i32 @f(ptr %p, i64 noundef %n) {{
            entry: {padding} br label %loop
            loop: %i = phi i64 [0, %entry], [%next, %latch]
              %sum = phi i32 [0, %entry], [%more, %latch]
              %a = getelementptr inbounds i32, ptr %p, i64 %i
              %v = load i32, ptr %a
              %found = icmp eq i32 %v, 7
              {exit}
            latch: %more = xor i32 %sum, %v
              %next = add nuw i64 %i, 1
              %done = icmp eq i64 %next, %n
              br i1 %done, label %out, label %loop, !llvm.loop !0
            out: ret i32 %sum
            }}
            !0 = distinct !{{!0, !{{!\"llvm.loop.{hint}\"}}}}"
        ));
        output.matches("load i32").count() > 1
    };
    assert!(is_unrolled("br label %latch", "mustprogress"));
    assert!(!is_unrolled("br label %latch", "isvectorized"));
    assert!(!is_unrolled("br i1 %found, label %out, label %latch", "mustprogress"));
}
