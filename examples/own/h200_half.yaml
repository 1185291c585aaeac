# An H200 with half of its streaming multiprocessors. Every other constant is inherited.
based_on: h200
description: An H200 with 66 SMs
sms: 66
