"""The script that a user would otherwise write: pandas reads, scikit-network labels, pandas writes."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sknetwork.classification import DiffusionClassifier

edges, nodes = pd.read_csv("edges.csv", dtype=str), pd.read_csv("nodes.csv", dtype=str)
codes, ids = pd.factorize(pd.concat([edges["source"], edges["target"], nodes["id"]]))
source, target, known = np.split(codes, [len(edges), 2 * len(edges)])
adjacency = sp.csr_matrix((np.ones(len(edges)), (source, target)), (len(ids), len(ids)))

seeds = np.full(len(ids), -1)
seeds[known], labels = pd.factorize(nodes["label"])
found = DiffusionClassifier().fit_predict(adjacency + adjacency.T, seeds)
pd.DataFrame({"node": ids, "label": labels[found].where(found >= 0)}).to_csv("out.csv", index=False)
