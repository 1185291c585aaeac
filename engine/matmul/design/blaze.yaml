# What AscendC's Blaze library is known to cover, by architecture. Each entry has its source.
# A feature that is in neither `covers` nor `lacks` is an open question, and never a gap.
version: 1
name: Blaze
architectures:
  3510:
    release: hicann/ops-tensor d636af5
    covers:
      plain: &kernels hicann/ops-nn e5c3fa9 (mat_mul_v3) and hicann/ops-tensor d636af5
      full_load: *kernels
      split_k: *kernels
      8_bit: *kernels
      mx: *kernels
      bias: *kernels
    lacks:
      epilogue: hicann/cannbot-skills a22f152, where any step after the sum needs a scenario
    scenarios:
      elementwise-broadcast-epilogue-fusion:
        source: hicann/cannbot-skills a22f152
        takes: [elementwise]            # with static broadcasts, on the finished sum
