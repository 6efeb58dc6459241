//! Runs the README's walkthrough, and checks the docs' configs.

use crate::{admin::example_site, support::*};

fn blocks<'a>(markdown: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    markdown
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Each command is followed by a comment with parts of its output, separated by `…`.
#[tokio::test]
async fn the_walkthrough_does_what_it_says() {
    let site = example_site(Store::Sqlite);
    let mut command = site.command();
    command.env_remove("DATABASE_URL").env_remove("CULVERT_ADMIN_TOKEN");
    let server = Culvert::start(command).await.unwrap();
    let walkthrough =
        blocks(include_str!("../../README.md"), "sh").find(|block| block.contains("curl")).unwrap();
    let (mut script, mut expected) = (String::new(), Vec::new());
    for line in walkthrough.lines() {
        match line.strip_prefix("# → ") {
            Some(output) => {
                expected.push(output);
                script += "echo '<end>'\n";
            }
            None => script += &format!("{}\n", line.replace("localhost:8080", &server.url)),
        }
    }
    let mut shell = tokio::process::Command::new("sh");
    let output = shell
        .args(["-ec", &script])
        .env("no_proxy", "*")
        .current_dir(&site.folder)
        .output()
        .await
        .unwrap();
    assert!(output.status.success() && expected.len() >= 5, "{output:?}");
    for (output, expected) in String::from_utf8(output.stdout).unwrap().split("<end>").zip(expected)
    {
        let found =
            expected.split('…').try_fold(output, |rest, part| Some(rest.split_once(part)?.1));
        assert!(found.is_some(), "expected {expected}\nbut got {output}");
    }
    assert_eq!(
        std::fs::read_to_string(site.path("culvert-data/orders.jsonl")).unwrap().lines().count(),
        2
    );
}

/// A block is a whole config, or test cases for the first config of the manual.
#[tokio::test]
async fn every_yaml_block_in_the_docs_works() {
    let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let pages =
        Vec::from_iter(pages.filter_map(|it| std::fs::read_to_string(it.unwrap().path()).ok()));
    let first = blocks(include_str!("../../docs/configuration.md"), "yaml").next().unwrap();
    for block in pages.iter().flat_map(|page| blocks(page, "yaml")) {
        let are_cases = block.starts_with("- name:");
        let mut site = Site::new(Store::Sqlite, if are_cases { first } else { block });
        std::fs::write(site.path("docs.test.yaml"), block).unwrap();
        let names = block.split("${").skip(1).filter_map(|it| Some(it.split_once('}')?.0));
        site.variables.extend(names.filter(|it| !it.contains(':')).map(|name| {
            let value =
                if name.ends_with("URL") { "postgres://db/app" } else { "c2VjcmV0LXZhbHVl" };
            (&*name.to_owned().leak(), value.to_owned())
        }));
        let (passed, output) = site.run(&[if are_cases { "test" } else { "check" }]).await;
        let lacks_only_its_program = block.contains("rust:")
            && !output.is_empty()
            && output.lines().all(|it| it.contains("has no step"));
        assert!(passed || lacks_only_its_program, "{block}\n{output}");
    }
}
