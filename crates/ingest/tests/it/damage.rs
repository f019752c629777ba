//! No bytes cause a panic, and the readers agree on whether a file is good.

use parquet::data_type::ByteArrayType;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::typed::{parquet_bytes, workbook_bytes};
use crate::workbooks::{ods_bytes, xls_bytes};
use crate::{NO_SQL, Sample, table};

fn read_every_way(sample: &Sample, columns: &str) {
    let report = orq_ingest::validate(&sample.path, &table(columns), &sample.options, NO_SQL);
    let read = orq_ingest::read(&sample.path, &table(columns), &[true], &sample.options, NO_SQL);
    assert_eq!(read.is_ok(), report.is_ok_and(|report| report.faults.is_empty()));
    let inferred = orq_ingest::infer(&sample.path, &sample.options, true);
    for error in read.err().into_iter().chain(inferred.err()) {
        assert!(!error.to_string().contains(char::is_control), "{error:?}");
    }
}

fn damaged(mut bytes: Vec<u8>, changes: &[(Index, u8)]) -> Vec<u8> {
    for (at, byte) in changes {
        *at.get_mut(&mut bytes) = *byte;
    }
    bytes
}

fn changes() -> impl Strategy<Value = Vec<(Index, u8)>> {
    prop::collection::vec(any::<(Index, u8)>(), 1..4)
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn any_bytes(bytes: Vec<u8>, extension in "csv|tsv|tbl|parquet|xlsx|jsonl") {
        read_every_way(&Sample::new(&format!("pay.{extension}"), bytes), "x INT");
    }

    #[test]
    fn any_value(
        value in "([0-9]{1,4}|[-+.,:/ eE()€é'\"\r\n;\x1b]|Mar|pm|2024-01-01|9{30}){1,8}",
        ty in "INT|DECIMAL\\(38,38\\)|REAL|DATE|TIMESTAMP|BOOLEAN|VARCHAR\\(3\\)",
    ) {
        read_every_way(&Sample::csv(format!("x;y\n{value};1\n")), &format!("x {ty} UNIQUE"));
    }

    #[test]
    fn damaged_parquet(changes in changes()) {
        let bytes = parquet_bytes::<ByteArrayType>("binary x (STRING)", &["a".into(), "bc".into(), "a".into()]);
        read_every_way(&Sample::new("pay.parquet", damaged(bytes, &changes)), "x TEXT");
    }

    #[test]
    fn damaged_older_workbooks(changes in changes()) {
        read_every_way(&Sample::new("pay.xls", damaged(xls_bytes(&[]), &changes)), "k TEXT");
        read_every_way(&Sample::new("pay.ods", damaged(ods_bytes(""), &changes)), "k TEXT");
    }

    #[test]
    fn damaged_workbook(changes in changes()) {
        static WHOLE: std::sync::LazyLock<Vec<u8>> =
            std::sync::LazyLock::new(|| workbook_bytes(&["Pay"], |sheet| _ = sheet.write_column(0, 0, ["x", "a"]).unwrap()));
        read_every_way(&Sample::new("pay.xlsx", damaged(WHOLE.clone(), &changes)), "x TEXT");
    }
}
