# What is the best way to make a pretrained model simultaneous? T5-small, English to German.
# It compares a multipath student with two test-time rules, and with a student that has a teacher.
# It needs the `huggingface` extra. On a GPU, add `resources: {gpu: 1}`.
# The results are in docs/studies.md.

name: t5-simultaneous
trainable: kd_simt

config:
  data: {corpus: multi30k, source: en, target: de}
  data.limit: 3000                  # the training sees no more, so the teacher translates no more
  data.valid: {corpus: multi30k, limit: 200}    # to save time; the test set is whole
  base: {huggingface: google-t5/t5-small}
  adapter: {type: lora, rank: 16}
  model.dropout: 0                  # the training is too short to see any pair twice
  # All variants get the same fine-tuning, because that raises BLEU by itself.
  train: {updates: 120, batch_tokens: 500, lr: 2e-3, schedule: linear}
  train.validate_every: 120
  train.valid_sentences: 20
  kd.teacher: frozen                # the same offline model that the two test-time rules use

variants:
  multipath: {kd.enabled: false}
  agreement: {kd.enabled: false, policy: offline, test_policy: local_agreement}
  alignatt: {kd.enabled: false, policy: offline, test_policy: alignatt}
  kd: {}

search:
  variant: kd
  at:
    train.updates: 60
    data.valid: {corpus: multi30k, limit: 500}
  trials: 6
  parallel: 1                       # one trial at a time makes the search repeatable
  objectives: {hr: min}
  constraints: {bleu: {within: 0.5}}    # at most this far below multipath, on validation data
  start:
    - kd: {hrd_weight: 0.1, opd_weight: 1, layers: [lower, middle, top], sequence: 0}  # the paper's
    - kd: {hrd_weight: 0.54, opd_weight: 0.6, layers: [lower, middle, top], sequence: 1}
    - kd: {hrd_weight: 0.02, opd_weight: 0.1, layers: [top], sequence: 1}
    - kd: {hrd_weight: 0.02, opd_weight: 5, layers: [top], sequence: 1}
  space:
    kd.hrd_weight: {low: 0.01, high: 3, log: true}
    kd.opd_weight: {low: 0.1, high: 8, log: true}
    kd.layers: {values: [[top], [lower, middle, top]]}
    kd.sequence: {low: 0, high: 1}  # the share of targets that are the teacher's translations

seeds: [21, 22, 23, 24]             # test scores of lower seeds were known before this study

evaluate:
  # A rule takes several times as long to translate, so each gets one latency on the students' curve.
  latency: {multipath: [1, 3, 5], local_agreement: [2], alignatt: [2]}
  metrics: [bleu, al, yaal, hr, csd, hallucination_risk]    # the search does not use the last
  aligner: {type: ibm2, train: {corpus: multi30k}}    # learns from all pairs, not only the 3,000
  similarity: {model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
  primary: hr
  headline: [agreement, alignatt, kd]
  margins: {hr: 1, bleu: 1}         # the smallest differences that matter
