"""The script that a user would otherwise write: pyarrow reads, scikit-network labels, pyarrow writes."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyarrow import csv
from sknetwork.classification import DiffusionClassifier

edges, nodes = csv.read_csv("edges.csv"), csv.read_csv("nodes.csv")
names = pa.chunked_array([*edges["source"].chunks, *edges["target"].chunks, *nodes["id"].chunks])
encoded = names.combine_chunks().dictionary_encode()
ids, (source, target, known) = encoded.dictionary, np.split(encoded.indices.to_numpy(), [len(edges), 2 * len(edges)])
adjacency = sp.csr_matrix((np.ones(len(edges)), (source, target)), (len(ids), len(ids)))

labels, seeds = nodes["label"].combine_chunks().dictionary_encode(), np.full(len(ids), -1)
seeds[known] = labels.indices.to_numpy()
found = DiffusionClassifier().fit_predict(adjacency + adjacency.T, seeds)
csv.write_csv(pa.table({"node": ids, "label": labels.dictionary.take(pa.array(found, mask=found < 0))}), "out.csv")
