# Fine-tunes a downloaded model with the attribution loss: T5-small, on Multi30k English to German.
# It needs the `huggingface` extra. On a GPU, add `resources: {gpu: 1}`.

name: t5-attribution
trainable: attribution

config:
  data: {corpus: multi30k, source: en, target: de}
  # T5 knows its task prefix for this language pair. For another pair, set `prefix`.
  # For M2M100, NLLB and mBART, set `source_code` and `target_code`.
  base: {huggingface: google-t5/t5-small}
  train: {updates: 500, batch_tokens: 1000, lr: 3e-4}

evaluate:
  metrics: [bleu, al, hr, csd, attribution_entropy]
  entropy: {sentences: 50}
