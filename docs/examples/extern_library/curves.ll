; A library with no target triple suits every backend. `clang -emit-llvm` makes one for one target.

define float @smoothstep_f32(float %x) memory(none) {
  %twice = fadd float %x, %x
  %slope = fsub float 3.0, %twice
  %square = fmul float %x, %x
  %result = fmul float %square, %slope
  ret float %result
}

define double @smoothstep_f64(double %x) memory(none) {
  %twice = fadd double %x, %x
  %slope = fsub double 3.0, %twice
  %square = fmul double %x, %x
  %result = fmul double %square, %slope
  ret double %result
}

define i32 @gcd(i32 %a, i32 %b) memory(none) {
entry:
  br label %test
test:
  %x = phi i32 [ %a, %entry ], [ %y, %step ]
  %y = phi i32 [ %b, %entry ], [ %rest, %step ]
  %done = icmp eq i32 %y, 0
  br i1 %done, label %exit, label %step
step:
  %rest = urem i32 %x, %y
  br label %test
exit:
  ret i32 %x
}
