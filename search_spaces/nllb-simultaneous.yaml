# NLLB-200 (600 million weights) as a simultaneous translator, German to English, on one GPU.
# It needs the `huggingface` extra, and NLLB is for non-commercial use.
# For your own languages, change `data` and the two codes.

name: nllb-simultaneous
trainable: kd_simt

config:
  data: {corpus: multi30k, source: de, target: en}
  base:
    huggingface: facebook/nllb-200-distilled-600M
    source_code: deu_Latn
    target_code: eng_Latn
  adapter: {type: lora, rank: 16}
  train: {updates: 2000, batch_tokens: 2000, lr: 5e-4, schedule: linear}
  kd.teacher: frozen                # `base` would need no training, but has not seen this corpus

variants:
  multipath: {kd.enabled: false}
  agreement: {kd.enabled: false, policy: offline, test_policy: local_agreement}
  alignatt: {kd.enabled: false, policy: offline, test_policy: alignatt}
  kd: {}

search:
  variant: kd
  trials: 10
  at: {train.updates: 500}
  latency: 3
  objectives: {bleu: max, hr: min}
  space:
    kd.hrd_weight: {low: 0.01, high: 3, log: true}
    kd.opd_weight: {low: 0.05, high: 2, log: true}
    kd.layers: {subset: [lower, middle, top]}
    kd.sequence: {low: 0, high: 1}

seeds: {min: 3, max: 8}
budget: {hours: 12}

evaluate:
  latency: {multipath: [1, 3, 5], local_agreement: [1, 2, 4], alignatt: [1, 2, 4]}
  metrics: [bleu, al, yaal, hr, csd]
  margins: {bleu: 1, hr: 1}

resources: {cpu: 4, gpu: 1}
