-- Two offices each own their rows of staff, and the head office owns teams. All values are made up.
CREATE TABLE teams (
  id     INTEGER PRIMARY KEY CHECK (id BETWEEN 1 AND 100),
  title  VARCHAR(12) NOT NULL,
  budget INTEGER
);
CREATE TABLE staff (
  id     INTEGER PRIMARY KEY CHECK (id BETWEEN 1 AND 10000),
  role   VARCHAR(12) NOT NULL,
  team   INTEGER REFERENCES teams CHECK (team BETWEEN 1 AND 100),
  pay    DECIMAL(8,2) CHECK (pay BETWEEN 0 AND 100000),
  hired  DATE NOT NULL,
  remote BOOLEAN
);
GRANT INSERT ON staff TO north, south;
