# Both methods in turn, on Multi30k with added noise. First a simultaneous student is trained with
# knowledge distillation (KD). Then it is fine-tuned with the attribution loss.
# The results are in docs/studies.md. To use both methods in one training, write
# `trainable: kd_simt` with `attribution: {weight: 0.03, delay: 0.8}`.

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
      # These values come from a search on Tatoeba. The teachers are the same models as the bases of
      # `multi30k-attribution`, so the two sweeps share them.
      kd: {teacher: frozen, hrd_weight: 0.75, opd_weight: 0.35, layers: [lower, top]}
      kd.delay: 0.23
      kd.ramp: 0.2
  train: {updates: 200, lr: 1e-3, validate_every: 200, valid_sentences: 50}
  attribution: {weight: 0.03}       # small enough to cost no BLEU

# All variants are fine-tuned for the same number of updates, so that the comparison is fair.
variants:
  control: {base.kd_simt.kd.enabled: false, attribution.weight: 0}
  attribution: {base.kd_simt.kd.enabled: false}
  kd: {attribution.weight: 0}
  both: {}

seeds: {min: 3, max: 8}

evaluate:
  latency: {multipath: [1, 3, 5]}
  metrics: [bleu, al, hr]
  primary: hr                       # what the verdicts are about
  margins: {hr: 1, bleu: 1}         # the smallest differences that matter
