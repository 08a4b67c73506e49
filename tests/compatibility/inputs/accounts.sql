-- After pgbench: the books must balance, and large sorts, hashes and parallel workers must agree.
SELECT (SELECT sum(abalance) FROM pgbench_accounts) = sum(delta) AS balanced, count(*)
FROM pgbench_history;

SET work_mem = '64MB';
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;

CREATE TABLE notes AS
SELECT aid, repeat(md5(aid::text), 1 + aid % 7) AS note FROM pgbench_accounts;
CREATE INDEX ON notes (note);

SELECT md5(string_agg(note, '' ORDER BY note)) FROM notes JOIN pgbench_accounts USING (aid);
SELECT md5(jsonb_object_agg(prefix, total)::text)
FROM (SELECT left(note, 4) AS prefix, count(*) AS total FROM notes GROUP BY 1) AS prefixes;
