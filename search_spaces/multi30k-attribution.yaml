# The attribution loss on Multi30k German to English, of which 15% is spoilt on purpose: the paper's
# λ and a searched one, against fine-tuning without the loss. The results are in docs/studies.md.

name: multi30k-attribution
trainable: attribution

config:
  data:
    corpus: multi30k
    source: de
    target: en
    # With one kind alone, whether a model learns it swings with the seed.
    noise: {unknown: 0.06, misaligned: 0.03, canned: 0.03, looping: 0.03}
  base:
    kd_simt:
      data.subwords: {joint: false, size: 2500, target_size: 1500}
      model: {preset: tiny, width: 64, ffn: 256, heads: 2, dropout: 0}    # half of `tiny`'s width
      train: {updates: 1000, lr: 5e-3, warmup: 200, validate_every: 1000, valid_sentences: 100}
      policy: offline
      kd.enabled: false
  train: {updates: 200, lr: 1e-3, validate_every: 200, valid_sentences: 50}

variants:
  control: {attribution.weight: 0}
  base: {train.updates: 0, attribution.weight: 0}
  paper: {attribution.weight: 5}
  searched: {}

search:
  variant: searched
  sampler: grid
  objectives: {hr: min, bleu: max}
  constraints: {bleu: {within: 1}}  # of the control, on validation data
  space:
    attribution.weight: {values: [0.03, 0.1, 0.3, 1]}

seeds: {min: 3, max: 8}             # each has a base of its own; base.seed would share one

evaluate:
  metrics: [bleu, hr, attribution_entropy]
  headline: [paper, searched]
  margins: {hr: 1, bleu: 1}         # so that "it does nothing here" can be a verdict
  analyses: [perturbation, subsets]
  entropy: {sentences: 300}
  perturbation: {sentences: 100}
