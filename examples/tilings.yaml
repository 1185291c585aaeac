# Every legal tile of each attention problem, as a dataset for a tuner.
version: 1
model: attention
problems: llm_attention.csv
tilings: legal
columns: [sram_bytes, total_us, bottleneck]
