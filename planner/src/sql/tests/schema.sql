-- The tables of all golden tests of logical plans.
CREATE TABLE people (id INTEGER PRIMARY KEY, city VARCHAR(8) NOT NULL, age INTEGER CHECK (age BETWEEN 0 AND 120));
CREATE TABLE orders (buyer INTEGER NOT NULL, total INTEGER NOT NULL);
