# The attribution loss on Multi30k German to English. 15% of the training pairs are spoilt on purpose.
# It compares the paper's weight λ and a searched one with fine-tuning without the loss.
# It needs the `huggingface` extra. The results are in docs/studies.md.

name: multi30k-attribution
trainable: attribution

config:
  data:
    corpus: multi30k
    source: de
    target: en
    # Four kinds of noise. With only one kind, some seeds learn to hallucinate and others do not.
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
  constraints: {bleu: {within: 1}}  # at most 1 below the control, on validation data
  space:
    attribution.weight: {values: [0.03, 0.1, 0.3, 1]}

# Each seed trains its own base. The test scores of seeds 1 to 3 were known before this study.
seeds: {min: 3, max: 8, first: 11}

evaluate:
  metrics: [bleu, hr, hallucination_risk, attribution_entropy]
  similarity: {model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
  primary: hr
  headline: [paper, searched]
  margins: {hr: 1, bleu: 1}         # with margins, the verdict can also be `same`
  analyses: [perturbation, subsets]
  entropy: {sentences: 300}
  perturbation: {sentences: 100}
