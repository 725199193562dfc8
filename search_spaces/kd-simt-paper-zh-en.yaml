# The whole grid of KD-SiMT (Yu et al. 2025) for Chinese to English, with its ablations and the settings
# of its Table 4. It has 53 trainings for each seed, so it needs a cluster of GPUs.
#
# You must supply the corpora, which the LDC licenses: 2.1 million training pairs, NIST 2008, and
# NIST 2003 to 2006. Segment the Chinese into words, or latency is counted in characters.
# Copy this file into their folder, or give their paths with --set. To check it without the corpora:
#
#   simtune plan kd-simt-paper-zh-en --no-data

name: kd-simt-paper-zh-en
trainable: kd_simt

config:
  data:
    source: zh
    target: en
    train: {source: ldc/train.zh, target: ldc/train.en}
    valid:
      source: nist/08.zh
      target: [nist/08.en0, nist/08.en1, nist/08.en2, nist/08.en3]
    test:                       # each set is scored, and the table adds their mean
      nist03:
        source: nist/03.zh
        target: [nist/03.en0, nist/03.en1, nist/03.en2, nist/03.en3]
      nist04:
        source: nist/04.zh
        target: [nist/04.en0, nist/04.en1, nist/04.en2, nist/04.en3]
      nist05:
        source: nist/05.zh
        target: [nist/05.en0, nist/05.en1, nist/05.en2, nist/05.en3]
      nist06:
        source: nist/06.zh
        target: [nist/06.en0, nist/06.en1, nist/06.en2, nist/06.en3]
    subwords: {size: 30000, target_size: 20000, joint: false}
  model: {preset: paper}
  # The paper does not say how long it trains. Here a training ends when validation BLEU stops rising.
  train: {updates: 300000, validate_every: 2000, patience: 10}
  kd: {teacher: joint, hrd_weight: 0.1, opd_weight: 1, layers: [2, 4, 6]}

grid:
  policy:
    - {type: wait_k, k: 1}
    - {type: wait_k, k: 3}
    - {type: wait_k, k: 5}
    - {type: wait_k, k: 7}
    - {type: wait_k, k: 9}
    - {type: multipath}
    # MMA and ITST have their authors' settings here. simtune's defaults suit shorter trainings.
    - {type: mma, latency_weight: 0.3, ramp: 0}
    - {type: mma, latency_weight: 0.25, ramp: 0}
    - {type: mma, latency_weight: 0.2, ramp: 0}
    - {type: mma, latency_weight: 0.15, ramp: 0}
    - {type: mma, latency_weight: 0.1, ramp: 0}
    - {type: itst, latency_weight: 1, offset: 0, floor: false,
       unmasked_updates: 4000, decay_updates: 100000}
    - {type: hmt, first_wait: 2, states: 4}
    - {type: hmt, first_wait: 3, states: 6}
    - {type: hmt, first_wait: 5, states: 6}
    - {type: hmt, first_wait: 7, states: 6}
    - {type: hmt, first_wait: 9, states: 8}

variants:
  baseline: {kd.enabled: false}
  kd: {}
  # With `only`, a variant runs at just some points of the grid.
  no-hrd-e: {kd.hrd_encoder: false, against: kd, only: {policy.type: [multipath, mma]}}
  no-hrd-d: {kd.hrd_decoder: false, against: kd, only: {policy.type: [multipath, mma]}}
  no-opd: {kd.opd_weight: 0, against: kd, only: {policy.type: [multipath, mma]}}
  offline: {kd.enabled: false, policy: {type: offline}}

evaluate:
  latency:
    multipath: [1, 3, 5, 7, 9]
    itst: [0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
  # The paper does not say whether its AL counts words or pieces, or how its BLEU treats case.
  metrics: [bleu, al, al_pieces, hr, phs, csd, s_faith]
  # For its Tables 1 to 3, add these lines. They train a probe for every model, and one language model.
  # analyses: [components]
  # probe: {preset: paper, updates: 20000}
  # language_model: {preset: paper, updates: 50000}

resources: {cpu: 4, gpu: 1}
