//! How a table's files and their owners are found in a data folder.
use orq_ingest::find_parts;

/// Returns the owners of table `pay` in a folder with these files.
fn owners(files: &[&str]) -> Result<Vec<String>, String> {
    let folder = tempfile::tempdir().unwrap();
    for path in files.iter().map(|file| folder.path().join(file)) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
    let parts = find_parts(folder.path(), "pay").map_err(|error| error.to_string())?;
    Ok(parts.into_iter().map(|part| part.owner).collect())
}

#[test]
fn a_file_or_a_folder_names_the_owners() {
    assert_eq!(owners(&["PAY.CSV", "pay.sql", "other.csv"]).unwrap(), ["pay"]);
    let files = ["Pay/south.xlsx", "Pay/~$south.xlsx", "Pay/._north.csv", "Pay/north.csv", "Pay/north.toml"];
    assert_eq!(owners(&files).unwrap(), ["north", "south"]);
    let files = ["pay/a.csv.gz", "pay/b.txt", "pay/c.parquet/part-0.parquet", "pay/d/y=1/0.parquet", "pay/~e.ods"];
    assert_eq!(owners(&files).unwrap(), ["a", "b", "c", "d", "~e"]);
}

#[test]
fn the_parts_that_a_job_wrote_have_one_owner() {
    for files in [
        &["pay.parquet/a.parquet", "pay.parquet/b.parquet"][..],
        &["pay/a.parquet", "pay/_SUCCESS"],
        &["pay/part-0.csv", "pay/part-1.csv"],
        &["pay/year=2024/a.parquet"],
    ] {
        assert_eq!(owners(files).unwrap(), ["pay"]);
    }
}

#[test]
fn no_candidate_or_two_are_refused() {
    for (files, message) in [
        (&["pays.csv"][..], "the nearest name is pays.csv"),
        (&["pay.csv", "pay.parquet"], "both pay.csv and pay.parquet"),
        (&["pay.csv", "pay/a.csv"], "keep one"),
        (&["pay/a.csv", "pay/a.tsv"], "of owner a"),
        (&["pay/a.csv", "pay/b.dat"], "b.dat: no file in a table's folder is passed over"),
        (&["pay/a.csv", "pay/b.toml"], "b.toml: this recipe belongs to no file"),
        (&["pay/a.csv", "pay.toml"], "pay.toml: this recipe belongs to no file"),
        (&["pay/.hidden"], "holds no file"),
    ] {
        assert!(owners(files).unwrap_err().contains(message), "{files:?}");
    }
}
