"""From a DataFrame of reviews to a scored, exported classifier.

python examples/from_dataframe.py reviews.csv FOLDER    # with the columns `text` and `label`
"""

import sys
from pathlib import Path

import pandas as pd

from cwsxlnet import api

reviews, folder = pd.read_csv(sys.argv[1]), Path(sys.argv[2])
test = reviews.sample(frac=0.2, random_state=0)
train = reviews.drop(test.index)

baseline = api.finetune("tfidf", train, folder / "baseline", exclude=test)
vectors = api.word2vec(sys.argv[1], folder / "vectors", exclude=test)
light = api.finetune(vectors, train, folder / "light", exclude=test, settings={"finetune.batch_size": 32})
exported = api.export(light, folder / "exported", int8=True)

for classifier in baseline, exported:
    scores = api.evaluate(classifier, test)
    low, high = scores.intervals["accuracy"]
    print(f"{classifier.path.name}: accuracy {scores.accuracy:.3f} ({low:.3f} to {high:.3f})")
print(pd.DataFrame(api.predict(exported, test.head()).rows))
