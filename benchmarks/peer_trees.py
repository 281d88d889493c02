"""The same for a graph with columns: one default LightGBM on the columns and their means one and two steps away."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from lightgbm import LGBMClassifier

edges, nodes = pd.read_parquet("edges.parquet"), pd.read_parquet("nodes.parquet").set_index("id")
label, blocks = nodes.pop("label"), []
for _, column in nodes.items():
    if pd.api.types.is_numeric_dtype(column):
        blocks.append(column.astype(float).fillna(column.mean()).to_numpy()[:, None])
    elif column.str.contains(" ").mean() > 0.5:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.feature_extraction.text import TfidfVectorizer

        blocks.append(TruncatedSVD(64).fit_transform(TfidfVectorizer().fit_transform(column.fillna(""))))
    else:
        blocks.append(pd.get_dummies(column).to_numpy(float))

ends = tuple(nodes.index.get_indexer(edges[end]) for end in ("source", "target"))
adjacency = sp.csr_matrix((np.ones(len(edges)), ends), (len(nodes), len(nodes)))
adjacency = adjacency + adjacency.T
mean = sp.diags(1 / np.maximum(adjacency.sum(axis=1).A1, 1)) @ adjacency
own = np.hstack(blocks)
inputs, known = np.hstack([own, near := mean @ own, mean @ near]), label.notna().to_numpy()
found = LGBMClassifier(verbose=-1).fit(inputs[known], label[known]).predict(inputs)
pd.DataFrame({"node": nodes.index, "label": found}).to_parquet("out.parquet")
