; Calls the functions of the lever fixtures on pseudo-random inputs, and prints what they give.
@format = constant [39 x i8] c"%x %llx %llx %x %x %x %llx %llx %x %x\0A\00"
@more = constant [25 x i8] c"%x %x %x %x %x %x %x %x\0A\00"

declare i32 @printf(ptr, ...)
declare float @blend(<8 x float>, float, i32)
declare i64 @padded_area(i32, i8 zeroext)
declare i64 @previous_page(i64, i32)
declare i32 @in_first_pages(i64, i32, i32)
declare i32 @whiten(i32, i32, i32, i32)
declare i32 @sum_rows(ptr, ptr, i32)
declare i32 @edges(ptr, i32, i32)
declare i32 @cell(ptr, ptr, i64, i64, i64)
declare i32 @mixed_late(ptr, i32, i32, i32, i32)
declare i32 @sum_column(ptr, i32, i32, i32)
declare i32 @weigh(ptr, ptr, i32)
declare i32 @look_up_twice(ptr, ptr, i32, i32)
declare i32 @quick_or_slow(ptr, i32, i32, i32, i32)
declare void @copy_digits(ptr, ptr, i32)
declare void @shade(ptr, ptr, i32)

define i32 @main() {
entry:
  %memory = alloca <16 x float>
  %other = alloca <16 x i32>
  %log = alloca i32
  br label %trial

trial:
  %count = phi i32 [ 0, %entry ], [ %count.next, %trial ]
  %state = phi i64 [ 1, %entry ], [ %random, %trial ]
  %scrambled = mul i64 %state, 6364136223846793005
  %random = add i64 %scrambled, 1442695040888963407
  %upper = lshr i64 %random, 32
  %a = trunc i64 %upper to i32
  %b = trunc i64 %random to i32
  %byte = trunc i32 %a to i8
  %few = urem i32 %a, 8
  %choice = sub i32 %few, 2
  %gain = uitofp i8 %byte to float
  %one = insertelement <8 x float> poison, float %gain, i32 0
  %all = shufflevector <8 x float> %one, <8 x float> poison, <8 x i32> zeroinitializer
  %pixel = fadd <8 x float> %all, <float 1.0, float 2.5, float 3.0, float 5.0, float 8.0, float 13.5, float 21.0, float 34.0>
  %rows = shufflevector <8 x float> %pixel, <8 x float> %all, <16 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 3, i32 1, i32 9, i32 2, i32 10, i32 5, i32 11>
  store <16 x float> %rows, ptr %memory
  store i32 77, ptr %log
  %near = lshr i64 %random, 29

  %blended = call float @blend(<8 x float> %pixel, float %gain, i32 %choice)
  %bits = bitcast float %blended to i32
  %area = call i64 @padded_area(i32 %b, i8 zeroext %byte)
  %page = call i64 @previous_page(i64 %state, i32 %a)
  %inside = call i32 @in_first_pages(i64 %near, i32 %a, i32 %b)
  %white = call i32 @whiten(i32 %a, i32 %b, i32 %count, i32 %bits)
  %sum = call i32 @sum_rows(ptr %memory, ptr %log, i32 %choice)
  call void @shade(ptr %memory, ptr %log, i32 %choice)
  %shaded = load i64, ptr %memory
  %logged = load i32, ptr %log
  %edge = call i32 @edges(ptr %memory, i32 %a, i32 %choice)
  call i32 (ptr, ...) @printf(ptr @format, i32 %bits, i64 %area, i64 %page, i32 %inside, i32 %white, i32 %sum, i64 %shaded, i64 %near, i32 %logged, i32 %edge)

  %seed = insertelement <16 x i32> poison, i32 %a, i32 0
  %seeds = shufflevector <16 x i32> %seed, <16 x i32> poison, <16 x i32> zeroinitializer
  %words = mul <16 x i32> %seeds, <i32 3, i32 5, i32 7, i32 11, i32 13, i32 17, i32 19, i32 23, i32 29, i32 31, i32 37, i32 41, i32 43, i32 47, i32 53, i32 59>
  store <16 x i32> %words, ptr %other
  %middle = getelementptr i32, ptr %other, i32 6
  %junk = shl i64 %state, 32
  %step = sext i32 %choice to i64
  %line = add i64 %junk, %step
  %odd = and i32 %count, 2
  %pitch = sub i32 %odd, 1
  %inner = getelementptr i32, ptr %memory, i32 6
  %found = call i32 @cell(ptr %middle, ptr %inner, i64 %line, i64 %junk, i64 4294967297)
  %late = call i32 @mixed_late(ptr %other, i32 %choice, i32 %a, i32 %b, i32 %count)
  %column = call i32 @sum_column(ptr %middle, i32 %choice, i32 %pitch, i32 %choice)
  %weight = call i32 @weigh(ptr %memory, ptr %other, i32 %choice)
  %turns = call i32 @look_up_twice(ptr %other, ptr %memory, i32 %odd, i32 %choice)
  %either = call i32 @quick_or_slow(ptr %other, i32 %a, i32 %b, i32 %count, i32 %choice)
  call void @copy_digits(ptr %middle, ptr %inner, i32 %choice)
  %left = load <16 x i32>, ptr %memory
  %right = load <16 x i32>, ptr %other
  %left.mixed = mul <16 x i32> %left, %words
  %right.mixed = mul <16 x i32> %right, %words
  %left.sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %left.mixed)
  %right.sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %right.mixed)
  call i32 (ptr, ...) @printf(ptr @more, i32 %found, i32 %late, i32 %column, i32 %weight, i32 %turns, i32 %either, i32 %left.sum, i32 %right.sum)

  %count.next = add i32 %count, 1
  %more = icmp ult i32 %count.next, 200
  br i1 %more, label %trial, label %done

done:
  ret i32 0
}

; Stands for llvm.amdgcn.softwqm.
define i32 @copy(i32 %x) {
  ret i32 %x
}
