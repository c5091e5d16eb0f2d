; Reads records of a function's number, its argument lanes and the shared bytes. For each, prints one
; line: what the function passes to @observe and @note, its result, and the shared bytes as words.
; The test adds world.ll, the functions, a caller for each signature, and @table.

@record = global [64 x i128] zeroinitializer
@word = constant [6 x i8] c"%llx \00"

declare i64 @read(i32, ptr, i64)
declare i32 @printf(ptr, ...)
declare i32 @putchar(i32)
declare i32 @alarm(i32)

define void @observe(i64 %value) {
  call i32 (ptr, ...) @printf(ptr @word, i64 %value)
  ret void
}

define void @note(i64 %value) {
  call void @observe(i64 %value)
  ret void
}

; Inputs on which these two would not return are not run here.
define void @throw.if(i1 %condition) {
  ret void
}

define void @hang.if(i1 %condition) {
  ret void
}

; The shared byte whose index is at %place, or null.
define ptr @shared(ptr %place) {
  %index = load i64, ptr %place
  %in.buffer = icmp ult i64 %index, 64
  %in.g = icmp ult i64 %index, 80
  %in.any = icmp ult i64 %index, 96
  %global = select i1 %in.g, ptr getelementptr (i8, ptr @g, i64 -64), ptr getelementptr (i8, ptr @h, i64 -80)
  %base = select i1 %in.buffer, ptr @buffer, ptr %global
  %byte = getelementptr i8, ptr %base, i64 %index
  %pointer = select i1 %in.any, ptr %byte, ptr null
  ret ptr %pointer
}

define i32 @main() {
entry:
  %cursor = alloca i64
  ; A function that no longer ends must not hang the test.
  call i32 @alarm(i32 20)
  br label %next
next:
  %count = call i64 @read(i32 0, ptr @record, i64 1024)
  %more = icmp eq i64 %count, 1024
  br i1 %more, label %run, label %done
run:
  call void @llvm.memcpy(ptr @buffer, ptr getelementptr (i128, ptr @record, i64 58), i64 64, i1 false)
  call void @llvm.memcpy(ptr @g, ptr getelementptr (i128, ptr @record, i64 62), i64 16, i1 false)
  call void @llvm.memcpy(ptr @h, ptr getelementptr (i128, ptr @record, i64 63), i64 16, i1 false)
  store ptr @buffer, ptr @slot
  %number = load i64, ptr @record
  %row = getelementptr [2 x ptr], ptr @table, i64 %number
  %caller = load ptr, ptr %row
  %second = getelementptr ptr, ptr %row, i64 1
  %function = load ptr, ptr %second
  %result = call i64 %caller(ptr %function)
  call void @observe(i64 %result)
  br label %dump
dump:
  %index = phi i64 [ 0, %run ], [ %index.next, %dump ]
  store i64 %index, ptr %cursor
  %place = call ptr @shared(ptr %cursor)
  %stored = load i64, ptr %place, align 1
  call void @observe(i64 %stored)
  %index.next = add i64 %index, 8
  %dumped = icmp eq i64 %index.next, 96
  br i1 %dumped, label %end, label %dump
end:
  call i32 @putchar(i32 10)
  br label %next
done:
  ret i32 0
}
