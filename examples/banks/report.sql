SET require_all_owners = on;
SELECT count(*) AS large_loans FROM loans WHERE amount >= 300;
SELECT sum(amount) AS large_homes FROM loans WHERE amount >= 300 AND kind = 'home';
