; Reads records of a function's number and its argument lanes. For each, prints one line: what the
; function passes to @observe, its result, and the words of the buffer. The test appends the
; functions, a caller for each signature, and @table.

@buffer = global [64 x i8] zeroinitializer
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

define i32 @main() {
entry:
  ; A function that no longer ends must not hang the test.
  call i32 @alarm(i32 20)
  br label %next
next:
  %count = call i64 @read(i32 0, ptr @record, i64 1024)
  %more = icmp eq i64 %count, 1024
  br i1 %more, label %fill, label %done
fill:
  %byte = phi i8 [ 0, %next ], [ %byte.next, %fill ]
  %cell = getelementptr i8, ptr @buffer, i8 %byte
  %content = mul i8 %byte, 37
  store i8 %content, ptr %cell
  %byte.next = add i8 %byte, 1
  %full = icmp eq i8 %byte.next, 64
  br i1 %full, label %run, label %fill
run:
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
  %place = getelementptr i64, ptr @buffer, i64 %index
  %stored = load i64, ptr %place, align 1
  call void @observe(i64 %stored)
  %index.next = add i64 %index, 1
  %dumped = icmp eq i64 %index.next, 8
  br i1 %dumped, label %end, label %dump
end:
  call i32 @putchar(i32 10)
  br label %next
done:
  ret i32 0
}
