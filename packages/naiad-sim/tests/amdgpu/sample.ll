; One of most things, with no loop that damage could make endless.
%pair = type { i32, <2 x half> }
@s = addrspace(3) global [256 x i32] undef, align 16
@table = addrspace(4) constant [2 x %pair] [%pair zeroinitializer, %pair { i32 1, <2 x half> <half 1.0, half 0xH4000> }]

define internal i128 @square(i64 %0) {
  %2 = zext i64 %0 to i128
  %3 = mul i128 %2, %2
  %4 = lshr i128 %3, 3
  ret i128 %4
}

define amdgpu_kernel void @sample(ptr addrspace(1) inreg %x, i32 %n) #0 {
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x(), !dbg !2
  %at = shl i32 %t, 4
  %b = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %x, i16 0, i64 1000, i32 159744)
  %v = call <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load.v4i32(ptr addrspace(8) %b, i32 %at, i32 0, i32 0)
  call void @llvm.amdgcn.raw.ptr.buffer.load.lds(ptr addrspace(8) %b, ptr addrspace(3) @s, i32 16, i32 %at, i32 0, i32 0, i32 0)
  call void @llvm.amdgcn.s.waitcnt(i32 0)
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  %p = getelementptr i8, ptr addrspace(3) @s, i32 %at
  %h = call <4 x half> @llvm.amdgcn.ds.read.tr16.b64.v4f16(ptr addrspace(3) %p)
  %d = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half> %h, <4 x half> %h, <4 x float> splat (float 1.0), i32 0, i32 0, i32 0)
  %w = shufflevector <4 x i32> %v, <4 x i32> poison, <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 0, i32 1, i32 2, i32 3>
  %e = call <4 x float> @llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4.v8i32.v4i32(<8 x i32> %w, <4 x i32> %v, <4 x float> %d, i32 1, i32 4, i32 0, i32 127, i32 0, i32 %n)
  %f = extractelement <4 x float> %e, i32 %n
  %g = call float @llvm.amdgcn.update.dpp.f32(float poison, float %f, i32 273, i32 15, i32 15, i1 true)
  %m = call float @llvm.amdgcn.fmed3.f32(float %g, float 0.0, float f0x3FB8AA3B)
  %k = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float %m, float %f, i32 0, i1 false)
  %swapped = call { i32, i32 } @llvm.amdgcn.permlane16.swap(i32 %k, i32 %t, i1 false, i1 false)
  %j = extractvalue { i32, i32 } %swapped, 1
  %c = icmp slt i32 %t, %n
  br i1 %c, label %then, label %end
then:
  %entry1 = load %pair, ptr addrspace(4) getelementptr (%pair, ptr addrspace(4) @table, i64 1), align 4
  %halves = extractvalue %pair %entry1, 1
  call void @llvm.amdgcn.wave.barrier()
  %old = atomicrmw fadd ptr addrspace(1) %x, <2 x half> %halves syncscope("agent") acq_rel, align 4
  %cas = cmpxchg ptr addrspace(1) %x, i32 0, i32 %j acquire monotonic
  %a = call i32 asm "v_add_u32 $0, $1, 1", "=v,v"(i32 %j)
  br label %end
end:
  %r = phi i32 [ %a, %then ], [ 0, %entry ]
  %long = sext i32 %r to i64
  %wide = call i128 @square(i64 %long)
  %parts = bitcast i128 %wide to <4 x i32>
  %chosen = select i1 %c, <4 x i32> %parts, <4 x i32> %v
  call void @llvm.amdgcn.raw.ptr.buffer.store.v4i32(<4 x i32> %chosen, ptr addrspace(8) %b, i32 %at, i32 4096, i32 0)
  ret void
}

attributes #0 = { "amdgpu-flat-work-group-size"="1,64" }
!0 = !DIFile(filename: "sample.py", directory: "")
!1 = distinct !DISubprogram(name: "sample", file: !0)
!2 = !DILocation(line: 3, column: 1, scope: !1)
