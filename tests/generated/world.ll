; The globals and functions that generated code may name. eggopt sees only the functions' headers,
; while the interpreter and the host run their bodies. Those that are only declared are built in.

; Pointer arguments point into the first three. @slot starts with the address of @buffer.
@buffer = global [64 x i8] zeroinitializer, align 64
@g = global [16 x i8] zeroinitializer, align 8
@h = global [16 x i8] zeroinitializer, align 8
@slot = global ptr null, align 8

@rising = constant [8 x i8] [i8 3, i8 5, i8 7, i8 9, i8 11, i8 13, i8 15, i8 17], align 1
@marks = constant [8 x i8] [i8 0, i8 1, i8 1, i8 0, i8 1, i8 0, i8 0, i8 1], align 8
@even = constant [4 x i16] [i16 -2, i16 -2, i16 -2, i16 -2], align 2
@bent = constant [5 x i16] [i16 40, i16 30, i16 20, i16 10, i16 1], align 2
@powers = constant [4 x i32] [i32 1, i32 2, i32 4, i32 8], align 4
@sparse = constant [6 x i32] [i32 0, i32 -1, i32 77, i32 0, i32 65536, i32 77], align 4
@wide = constant [2 x i64] [i64 -9, i64 4294967296], align 8

declare void @observe(i64)
declare void @note(i64) nounwind willreturn memory(inaccessiblemem: readwrite)
declare void @throw.if(i1) memory(none)
declare void @hang.if(i1) nounwind memory(none)

define i8 @mix(i8 %x) nounwind willreturn memory(none) {
entry:
  %mixed = mul i8 %x, 29
  ret i8 %mixed
}

define ptr @same(ptr %p) nounwind willreturn memory(none) {
entry:
  ret ptr %p
}

define i8 @peek(ptr captures(none) %p) nounwind willreturn memory(argmem: read) {
entry:
  %byte = load i8, ptr %p, align 1
  ret i8 %byte
}

define void @poke(ptr captures(none) %p, i8 %x) nounwind willreturn memory(argmem: write) {
entry:
  store i8 %x, ptr %p, align 1
  ret void
}

define void @bump(ptr %p) nounwind willreturn memory(argmem: readwrite) {
entry:
  %old = load i8, ptr %p, align 1
  %new = add i8 %old, 1
  store i8 %new, ptr %p, align 1
  ret void
}

define void @move(ptr writeonly captures(none) %to, ptr readonly captures(none) %from) nounwind {
entry:
  %byte = load i8, ptr %from, align 1
  store i8 %byte, ptr %to, align 1
  ret void
}

define void @keep(ptr %p) nounwind willreturn memory(write, argmem: none) {
entry:
  store ptr %p, ptr @slot, align 8
  ret void
}

define i8 @total() nounwind willreturn memory(read) {
entry:
  %kept = load ptr, ptr @slot, align 8
  %first = load i8, ptr %kept, align 1
  %second = load i8, ptr @g, align 1
  %sum = add i8 %first, %second
  ret i8 %sum
}

; Another thread does this after each release.
define void @inspect() memory(read, inaccessiblemem: readwrite) {
entry:
  %sum = call i8 @total()
  %word = zext i8 %sum to i64
  call void @note(i64 %word)
  ret void
}

; Another thread does this before each acquire.
define void @clobber() {
entry:
  call void @inspect()
  %kept = load ptr, ptr @slot, align 8
  call void @bump(ptr %kept)
  call void @bump(ptr @g)
  ret void
}
