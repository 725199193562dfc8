# What is the best way to make a pretrained model simultaneous? T5-small, English to German.
# It needs the `huggingface` extra. On a GPU, add `resources: {gpu: 1}`. To train only one student:
#
#   simtune run t5-simultaneous --set 'variants={multipath: {kd.enabled: false}}' \
#     --set search=null --set 'seeds=[1]'

name: t5-simultaneous
trainable: kd_simt

config:
  data: {corpus: multi30k, source: en, target: de}
  base: {huggingface: google-t5/t5-small}
  adapter: {type: lora, rank: 16}
  # All variants are fine-tuned for the same number of updates, because fine-tuning on this corpus
  # adds about 4 BLEU by itself.
  train: {updates: 200, batch_tokens: 1000, lr: 2e-3, schedule: linear}
  train.validate_every: 100
  train.valid_sentences: 50
  kd.teacher: frozen                # the same offline model that the two test-time rules use

variants:
  multipath: {kd.enabled: false}
  agreement: {kd.enabled: false, policy: offline, test_policy: local_agreement}
  alignatt: {kd.enabled: false, policy: offline, test_policy: alignatt}
  kd: {}

search:
  variant: kd
  trials: 8
  latency: 3
  objectives: {bleu: max, hr: min}
  start: [{kd.hrd_weight: 0.1, kd.opd_weight: 1, kd.layers: [lower, middle, top]}]    # the paper's
  space:
    kd.hrd_weight: {low: 0.01, high: 1, log: true}
    kd.opd_weight: {low: 0.05, high: 2, log: true}
    kd.layers: {subset: [lower, middle, top]}

seeds: {min: 3, max: 5}

evaluate:
  latency: {multipath: [1, 3, 5], local_agreement: [1, 2, 4], alignatt: [1, 2, 4]}
  metrics: [bleu, al, yaal, hr, csd]
  primary: bleu
  margins: {bleu: 1, hr: 1}
