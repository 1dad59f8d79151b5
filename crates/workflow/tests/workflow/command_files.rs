use lockstep_workflow::{CommandFileError, parse_command_file};

#[test]
fn the_first_of_the_two_separators_decides_a_lines_form() {
    let file = "A=old\n\nSHIFT=1<<2\nNOTES<<END=\nfirst\n\n END=\nEND=\nEMPTY<<E\nE\nA=new=er";
    let values = parse_command_file(file).unwrap();
    let pairs: Vec<_> = values.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    assert_eq!(pairs, [("A", "new=er"), ("SHIFT", "1<<2"), ("NOTES", "first\n\n END="), ("EMPTY", "")]);
    assert_eq!(parse_command_file(&format!("\u{feff}{}", file.replace('\n', "\r\n"))), Ok(values));
}

#[test]
fn a_broken_file_is_refused_with_its_line() {
    for text in ["words", "=value", "<<END", "NAME<<"] {
        let refusal = CommandFileError::Malformed { line: 2, text: text.into() };
        assert_eq!(parse_command_file(&format!("A=1\n{text}\n")), Err(refusal));
    }
    let refusal = CommandFileError::Unclosed { line: 1, delimiter: "END".into() };
    assert_eq!(parse_command_file("A<<END\ntextEND\n"), Err(refusal));
}
