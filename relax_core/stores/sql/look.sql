-- :asked is a JSON list of [node, other]. CROSS JOIN keeps it the outer loop, so cost follows its length.
WITH asked AS MATERIALIZED (
    SELECT key AS row, json_extract(value, '$[0]') AS node, json_extract(value, '$[1]') AS other
    FROM json_each(:asked)
)
SELECT row, field, count FROM asked CROSS JOIN counts
ON kb = :kb AND counts.node = asked.node AND counts.other = asked.other AND field > ''
UNION ALL
SELECT row, :pin || label, 1 FROM asked CROSS JOIN pins
ON kb = :kb AND pins.node = asked.node AND asked.node = asked.other
