use proptest::prelude::*;

use super::*;

const CLEAN_CSV: &str =
    "age,bmi,smoker,ward,ill\n61,26.97,1,east,1\n39,1.125,0,west,0\n45,NA,0,east,0\n50,30,1,north,0\n";
const AMBIGUOUS_CSV: &str = "age;bmi;ill\n\n61;1,125;1\n39;2,500;0\n";

fn parse_with_spec(file: impl AsRef<[u8]>, spec: TableSpec) -> Result<TabularDataset, TableError> {
    let text = CsvText::decode(file.as_ref()).unwrap();
    TabularDataset::parse(&text, &TableSpec { target_column: "ill".into(), ..spec })
}

fn parse_default(file: impl AsRef<[u8]>) -> Result<TabularDataset, TableError> {
    parse_with_spec(file, TableSpec::default())
}

fn get_input_names(table: &TabularDataset) -> Vec<String> {
    table.columns.iter().flat_map(Column::get_input_names).collect()
}

#[test]
fn categorical_column_is_dummy_coded() {
    let table = parse_default(CLEAN_CSV).unwrap();
    assert_eq!(get_input_names(&table), ["age", "bmi", "smoker", "ward=north", "ward=west"]);
    assert_eq!(table.rows[0], LabelledRow { inputs: vec![61.0, 26.97, 1.0, 0.0, 0.0], class_index: 1 });
    assert_eq!(table.rows[1], LabelledRow { inputs: vec![39.0, 1.125, 0.0, 0.0, 1.0], class_index: 0 });
}

#[test]
fn row_with_a_missing_value_is_dropped_and_reported() {
    let expected = PreprocessingReport {
        row_count: 4,
        dropped_row_count: 1,
        missing_cell_counts: [("bmi".into(), 1)].into(),
        ..PreprocessingReport::default()
    };
    assert_eq!(parse_default(CLEAN_CSV).unwrap().report, expected);
}

#[test]
fn spreadsheet_exports_give_the_clean_table() {
    let utf16_file = format!("\u{feff}{}", CLEAN_CSV.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        CLEAN_CSV.replace('\n', "\r"),
        format!("\u{feff}{}", CLEAN_CSV.replace('\n', "\r\n")),
        format!("sep=;\n{}", CLEAN_CSV.replace(',', ";").replace('.', ",")),
        format!("Who is ill, 2026,,,\nill,all wards\n\n{}", CLEAN_CSV.replace('\n', ",\n,,,,\n\n")),
        CLEAN_CSV
            .replace(",1,", ", Yes ,")
            .replace(",0,", ",no,")
            .replace(",1\n", ",TRUE\n")
            .replace(",0\n", ",0.0\n"),
        CLEAN_CSV
            .replace("26.97", "\"26,97\"")
            .replace("1.125", "\"1,125\"")
            .replace("NA", "")
            .replace("west", "West"),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16_file]) {
        assert_eq!(parse_default(&file), parse_default(CLEAN_CSV), "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn unnamed_index_column_is_excluded() {
    let lines =
        CLEAN_CSV.lines().zip(["", "0", "1", "2", "3"]).map(|(line, index)| format!("{index},{line}\n"));
    let table = parse_default(lines.collect::<String>()).unwrap();
    assert_eq!(table.rows, parse_default(CLEAN_CSV).unwrap().rows);
    assert_eq!(table.report.excluded_columns, ["column 1"]);
}

#[test]
fn error_names_the_row_column_and_cause() {
    let cases = [
        (
            CLEAN_CSV.replace("39", "3 9").replace('\n', "\r\r"),
            r#"row 5, column "age": "3 9" is not a number"#,
        ),
        (
            CLEAN_CSV.replace("north,0", "north,2").replace("45,NA,0,east,0", "45,1,0,east,1"),
            r#"row 5, column "ill": "2" is a third"#,
        ),
        (CLEAN_CSV.replace("26.97", "26,97"), "row 2: it has more cells"),
        (CLEAN_CSV.replace("west", "\"west"), "row 3: a quotation mark is not closed"),
        (CLEAN_CSV.replace("bmi", "age"), r#"columns 1 and 2 are both called "age""#),
        (
            CLEAN_CSV.replace("ill", "sick"),
            r#"no header has the column "ill"; the columns seem to be ["age""#,
        ),
        (
            CLEAN_CSV.replace(",1\n", ",a\n").replace(",0\n", ",b\n"),
            "neither is known to be the positive class",
        ),
        (
            CLEAN_CSV.replace("61", "61 y").replace("39", "39 y").replace("45", "45y"),
            r#"row 2, column "age": "61 y" is not a number"#,
        ),
        (
            CLEAN_CSV.replace(",1,", ",x,").replace(",0,", ",,"),
            r#"row 2, column "smoker": "x" is its only value"#,
        ),
        (
            AMBIGUOUS_CSV.into(),
            r#"row 3, column "bmi": "1,125" has a separator that could be for decimals or for thousands"#,
        ),
    ];
    for (file, expected) in cases {
        let message = parse_default(file).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn invalid_utf8_is_rejected_with_its_row() {
    let error = CsvText::decode(b"age,ill\n1,0\n\xe9,1\n").err().unwrap();
    assert!(error.to_string().contains("row 3 is not UTF-8"), "{error}");
}

#[test]
fn explicit_decimal_separator_resolves_ambiguous_numbers() {
    let spec = TableSpec { decimal_separator: Some(DecimalSeparator::Comma), ..TableSpec::default() };
    assert_eq!(parse_with_spec(AMBIGUOUS_CSV, spec).unwrap().rows[0].inputs, [61.0, 1.125]);
}

/// 30 complete rows with two identifier columns, and then two short rows.
fn parse_table_with_identifiers() -> TabularDataset {
    let format_row = |index: usize| {
        let sign = ["-", "+"][index / 2 % 2];
        format!("{},{},{},{sign},{}\n", index + 7, index * 7 % 31, index % 2, index / 15)
    };
    let rows: String = (0..30).map(format_row).collect();
    parse_default(format!("No.,record_id,COVID,sign,ill\n{rows}1,+,1\nSource: our ward\n")).unwrap()
}

#[test]
fn identifier_columns_are_excluded() {
    let table = parse_table_with_identifiers();
    assert_eq!(get_input_names(&table), ["COVID", "sign=-"]);
    assert_eq!(table.report.excluded_columns, ["No.", "record_id"]);
}

#[test]
fn short_rows_are_dropped() {
    let table = parse_table_with_identifiers();
    assert_eq!(table.report.short_row_count, 2);
    assert_eq!(table.rows.len(), 30);
}

#[test]
fn inferred_positive_class_is_the_value_that_is_not_normal() {
    let table = parse_default("x,ill\n1,Benign\n2,Atypical\n").unwrap();
    assert_eq!(table.labels, ["ill=Benign", "ill=Atypical"]);
    assert_eq!(table.rows[0].class_index, 0);
}

#[test]
fn positive_value_selects_the_positive_class() {
    let cases =
        [("x,ill\n1,1\n2,2\n", "1", ["ill=2", "ill=1"]), ("x,ill\n1,no\n2,yes\n", "no", ["ill", "not ill"])];
    for (file, positive_value, expected_labels) in cases {
        let spec = TableSpec { positive_value: Some(positive_value.into()), ..TableSpec::default() };
        let table = parse_with_spec(file, spec).unwrap();
        assert_eq!(table.labels, expected_labels);
        assert_eq!(table.rows[0].class_index, 1);
    }
}

/// 60 rows whose `ward` alternates between two values, and then a row for each of `extra_wards`.
fn build_ward_table(extra_wards: &[&str]) -> String {
    let wards = ["Zürich", "North east"].into_iter().cycle().take(60).chain(extra_wards.iter().copied());
    let rows = wards.enumerate().map(|(index, ward)| format!("{},{ward},{}\n", index % 7, index / 2 % 2));
    format!("age,ward,ill\n{}", rows.collect::<String>())
}

#[test]
fn unicode_variants_of_a_category_give_the_clean_table() {
    let variants = build_ward_table(&["Zu\u{308}rich", "Zürich\u{200b}", "North\u{a0}east", "north  east"]);
    let clean = build_ward_table(&["Zürich", "Zürich", "North east", "North east"]);
    assert_eq!(parse_default(variants).unwrap(), parse_default(clean).unwrap());
}

#[test]
fn unicode_variants_of_the_target_name_and_values_match() {
    let text =
        CsvText::decode("x,e\u{301}tat\n1,normal\n2,l\u{e9}sion\n3,le\u{301}sion\n".as_bytes()).unwrap();
    let table = TabularDataset::parse(
        &text,
        &TableSpec { target_column: "\u{e9}tat".into(), ..TableSpec::default() },
    )
    .unwrap();
    assert_eq!(table.rows.iter().map(|row| row.class_index).collect::<Vec<_>>(), [0, 1, 1]);
}

#[test]
fn misspelt_category_is_rejected_with_its_row() {
    let message = parse_default(build_ward_table(&["Zurich"])).unwrap_err().to_string();
    assert!(message.contains(r#"row 62, column "ward": "Zurich" looks like another spelling of "zürich""#));
}

#[test]
fn rare_category_is_dropped_and_reported() {
    let table = parse_default(build_ward_table(&["Basel"])).unwrap();
    assert_eq!(get_input_names(&table), ["age", "ward=zürich"]);
    assert_eq!(
        table.report.rare_category_messages,
        [r#"row 62, column "ward": "Basel" is too rare a category to fit on"#]
    );
    assert_eq!(table.report.dropped_row_count, 1);
}

#[test]
fn column_with_many_rare_categories_is_rejected() {
    let message =
        parse_default(build_ward_table(&["Basel", "Chur", "Sion", "Thun"])).unwrap_err().to_string();
    assert!(message.contains("is one of 4 cells whose value occurs at most 2 times"), "{message}");
}

#[test]
fn categorical_column_keeps_every_spelling() {
    let spec = TableSpec { categorical_columns: vec!["ward".into()], ..TableSpec::default() };
    let table = parse_with_spec(build_ward_table(&["Zurich"]), spec).unwrap();
    assert_eq!(get_input_names(&table), ["age", "ward=zurich", "ward=zürich"]);
}

#[test]
fn column_of_dates_is_excluded_and_reported() {
    let table =
        parse_default(build_ward_table(&[]).replace("Zürich", "2024-01-31").replace("North east", "1/2/24"))
            .unwrap();
    assert_eq!(get_input_names(&table), ["age"]);
    assert_eq!(table.report.excluded_columns, ["ward"]);
}

#[test]
fn date_column_of_serial_numbers_is_excluded() {
    let table = parse_default("age,visit_date,ill\n61,45322,1\n39,45301,0\n").unwrap();
    assert_eq!(table.report.excluded_columns, ["visit_date"]);
}

#[test]
fn numbers_in_other_notations_do_not_become_categories() {
    for [first, second] in [["(4)", "(5)"], ["4-", "5-"], ["$4", "$5"], ["４", "５"]] {
        let message = parse_default(format!("dose,ill\n{first},1\n{second},0\n")).unwrap_err().to_string();
        assert!(message.contains("is not a number"), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_row_of_any_table_is_fully_encoded_or_counted_as_dropped(body in "([a1.\" -]{0,3},[0-9,]{0,3},[01]?[\r\n]{1,2}){0,12}") {
        if let Ok(table) = parse_default(format!("a,b,ill\n{body}")) {
            let input_count = get_input_names(&table).len();
            prop_assert!(table.rows.iter().all(|row| row.inputs.len() == input_count && row.inputs.iter().all(|input| input.is_finite())));
            prop_assert_eq!(table.rows.len() + table.report.dropped_row_count, table.report.row_count);
        }
    }
}
