-- Fills an in-memory ledger, indexes it, and runs string, JSON and window queries over it.

CREATE TABLE entry(id INTEGER PRIMARY KEY, account TEXT, cents INTEGER, memo TEXT);

WITH RECURSIVE counter(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM counter WHERE id < 64000)
INSERT INTO entry
SELECT id, 'account-' || (id * 7919 % 4001), id * 104729 % 100000,
       json_object('payee', printf('payee %d', id * 31 % 977),
                   'note', printf('%.*c', id % 120, 'n'))
FROM counter;

CREATE INDEX entry_account ON entry(account, cents);

UPDATE entry SET memo = json_set(memo, '$.checked', upper(account)) WHERE id % 3 = 0;

SELECT count(*), sum(length(payees))
FROM (SELECT group_concat(DISTINCT json_extract(memo, '$.payee')) AS payees
      FROM entry GROUP BY account);

SELECT sum(balance)
FROM (SELECT sum(cents) OVER (PARTITION BY account ORDER BY id) AS balance FROM entry);

DELETE FROM entry WHERE cents % 2 = 0;

SELECT count(*), sum(length(replace(field.value, 'n', 'note')))
FROM entry, json_each(entry.memo) AS field;
