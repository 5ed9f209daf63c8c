use super::*;
use crate::git::tests::{Project, put};

/// Each changed symbol as `Owner.name`, with the lines that use it, after `from` becomes `to` in the first file.
async fn uses(files: &[(&str, &str)], from: &str, to: &str) -> Vec<(String, Vec<String>)> {
    let before: Vec<_> = files.iter().map(|(path, text)| put(path, text)).collect();
    let (path, text) = (files[0].0, files[0].1.replace(from, to));
    let project = Project::new();
    let (repository, change) = project.change(&before, &[put(path, &text)]).await;
    let mut collector = UseCollector::new(&change, changed_symbols(&change.files[0], &text));
    let search = repository.search_words(&change.head, collector.words(), |found| {
        collector.add(&found.path, found.line, &found.text)
    });
    search.await.unwrap();
    let named = |SymbolUses { symbol, sites, .. }| {
        let owner = symbol.owner.map_or(String::new(), |owner| owner + ".");
        (
            owner + &symbol.name,
            sites.into_iter().map(|site| site.text).collect(),
        )
    };
    collector.finish().into_iter().map(named).collect()
}

#[tokio::test]
async fn a_changed_body_leads_to_its_callers_in_each_common_language() {
    for (extension, declared, call, name) in [
        (
            "py",
            "def total(order):\n    if order:\n        return 1\n",
            "x = total(cart)",
            "total",
        ),
        (
            "rb",
            "class Order\n  def total\n    return 1\n  end\nend\n",
            "x = order.total",
            "Order.total",
        ),
        (
            "go",
            "func (o *Order) Total() int {\n\treturn 1\n}\n",
            "x := order.Total()",
            "Order.Total",
        ),
        (
            "rs",
            "impl Order {\n    pub fn total(\n        &self,\n    ) -> u8 {\n        return 1;\n    }\n}\n",
            "let x = order.total();",
            "Order.total",
        ),
        (
            "ts",
            "export const total = async (order) => {\n  return 1;\n};\n",
            "await total(cart);",
            "total",
        ),
        (
            "ts",
            "export class Order {\n  async total(tax: number) {\n    return 1;\n  }\n}\n",
            "await order.total(2);",
            "Order.total",
        ),
        (
            "java",
            "public class Order {\n  @Override\n  public int total() {\n    return 1;\n  }\n}\n",
            "int x = order.total();",
            "Order.total",
        ),
        (
            "c",
            "static int\ntotal(struct order *o)\n{\n\treturn 1;\n}\n",
            "x = total(cart);",
            "total",
        ),
    ] {
        let (own, other) = (format!("orders.{extension}"), format!("cart.{extension}"));
        let found = uses(
            &[(&own, declared), (&other, &format!("    {call}\n"))],
            "return 1",
            "return 2",
        )
        .await;
        assert_eq!(
            found,
            [(name.to_owned(), vec![call.to_owned()])],
            "{declared}"
        );
    }
}

#[tokio::test]
async fn a_renamed_field_leads_to_the_code_that_still_uses_the_old_name() {
    let order = "type Order struct {\n\tUnitPrice int\n}\n\nfunc show(o Order) {\n\tprint(o.UnitPrice)\n}\n";
    let files = [
        ("shop/order.go", order),
        ("shop/a_test.go", "\tcheck(order.UnitPrice)\n"),
        (
            "web/cart.go",
            "\t// UnitPrice is in cents.\n\tsum += item.UnitPrice\n",
        ),
        ("vendor/other/x.go", "\tx.UnitPrice = 1\n"),
    ];
    let found = uses(&files, "UnitPrice", "Cents").await;
    assert_eq!(found[0].0, "Order.UnitPrice");
    assert_eq!(
        found[0].1,
        ["sum += item.UnitPrice", "check(order.UnitPrice)"]
    );
}

#[tokio::test]
async fn a_common_name_is_followed_only_into_files_that_name_its_type() {
    let elsewhere = "value = options.get(key)\n".repeat(40);
    let files = [
        (
            "cache.py",
            "class Cache:\n    def get(self, key):\n        return 1\n",
        ),
        ("a.py", &elsewhere),
        ("page.py", "from cache import Cache\nhit = store.get(url)\n"),
    ];
    let found = uses(&files, "return 1", "return 2").await;
    assert_eq!(
        found,
        [(
            "Cache.get".to_owned(),
            vec!["hit = store.get(url)".to_owned()]
        )]
    );
}
