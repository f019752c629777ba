//! Tests policies through their public interface.

mod policies;

fn schema() -> orq_catalog::Schema {
    let sql = "CREATE TABLE people (id INTEGER, age INTEGER); CREATE TABLE claims (patient INTEGER, cost INTEGER);
               CREATE VIEW dear AS SELECT * FROM claims WHERE cost > 100";
    orq_catalog::Schema::parse(sql, 64).unwrap()
}
