# Fine-tune a downloaded model: T5-small on Multi30k English to German.
# It needs `pip install 'simtune[huggingface]'`. On a GPU, add `resources: {gpu: 1}`.

name: t5-attribution
trainable: attribution

config:
  data: {corpus: multi30k, source: en, target: de}
  # T5 names its own task prefix for this pair. For another, set `prefix`; for M2M100, NLLB and
  # mBART, `source_code` and `target_code`.
  base: {huggingface: google-t5/t5-small}
  train: {updates: 500, batch_tokens: 1000, lr: 3e-4}

evaluate:
  metrics: [bleu, al, hr, csd, attribution_entropy]
  entropy: {sentences: 50}
