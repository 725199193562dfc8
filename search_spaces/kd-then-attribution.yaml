# Both methods in turn, on Multi30k with added noise. First a simultaneous student is trained with
# knowledge distillation (KD). Then it is fine-tuned with the attribution loss.
# It needs the `huggingface` extra. The results are in docs/studies.md.
# To use both methods in one training, write `trainable: kd_simt` with
# `attribution: {weight: 0.03, delay: 0.8}`.

name: kd-then-attribution
trainable: attribution

config:
  data:
    corpus: multi30k
    source: de
    target: en
    noise: {unknown: 0.06, misaligned: 0.03, canned: 0.03, looping: 0.03}
  base:
    kd_simt:
      data.subwords: {joint: false, size: 2500, target_size: 1500}
      model: {preset: tiny, width: 64, ffn: 256, heads: 2, dropout: 0}
      train: {updates: 1000, lr: 5e-3, warmup: 200, validate_every: 1000, valid_sentences: 100}
      policy: multipath
      # These values won the search of `tatoeba-kd`. The teachers are the same models as the bases
      # of `multi30k-attribution`, so the two sweeps share them.
      kd: {teacher: frozen, hrd_weight: 0.54, opd_weight: 0.6, layers: [lower, middle, top]}
  train: {updates: 200, lr: 1e-3, validate_every: 200, valid_sentences: 50}
  attribution: {weight: 0.03}       # it won the search of `multi30k-attribution`

# All variants are fine-tuned for the same number of updates, so that the comparison is fair.
variants:
  control: {base.kd_simt.kd.enabled: false, attribution.weight: 0}
  attribution: {base.kd_simt.kd.enabled: false}
  kd: {attribution.weight: 0}
  both: {against: kd}

seeds: {min: 3, max: 5, first: 11}  # the test scores of seeds 1 to 3 were known before this study

evaluate:
  latency: {multipath: [2, 4]}
  metrics: [bleu, al, hr, hallucination_risk]
  similarity: {model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
  primary: hr                       # what the verdicts are about
  headline: [attribution, kd, both]
  margins: {hr: 1, bleu: 1}         # the smallest differences that matter
