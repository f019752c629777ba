-- Three banks each own their rows of loans, and their regulator owns the list. All values are made up.
CREATE TABLE loans (
  bank     TEXT GENERATED ALWAYS AS (CURRENT_USER) STORED,
  customer INTEGER NOT NULL,
  kind     VARCHAR(8) NOT NULL,
  amount   INTEGER NOT NULL CHECK (amount BETWEEN 0 AND 1000000)
);
CREATE TABLE listed (customer INTEGER PRIMARY KEY);
GRANT INSERT ON loans TO alpha, beta, gamma;
GRANT INSERT ON listed TO state;
