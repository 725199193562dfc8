{
 "trainable": "attribution",
 "config": {
  "data": {
   "source": "de",
   "target": "en",
   "train": {
    "source": "train.de",
    "target": "train.en"
   },
   "valid": {
    "source": "valid.de",
    "target": "valid.en"
   },
   "test": {
    "source": "test.de",
    "target": "test.en"
   }
  },
  "base": {
   "huggingface": "./t5",
   "prefix": "der mann: "
  },
  "train": {
   "updates": 150,
   "lr": 0.03,
   "validate_every": 150,
   "keep_last": 0
  }
 },
 "variants": {
  "control": {
   "attribution.weight": 0
  }
 },
 "evaluate": {
  "metrics": [
   "bleu"
  ]
 }
}
