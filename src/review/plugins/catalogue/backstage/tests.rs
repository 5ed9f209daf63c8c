use super::*;

const SERVICE: &str = "\
---
# The service and its contract.
apiVersion: backstage.io/v1alpha1
kind: Component
metadata: {name: Ledger, description: Keeps the books.}
spec:
  owner: team-books
  lifecycle: production
  providesApis: [entries, 'api:tax/rates']
---
---
kind: API
metadata: {name: entries}
spec:
  type: openapi
  definition: {$text: ../contracts/entries.yaml}
---
kind: Location
metadata: {name: more}
spec:
  targets: [./ui/component.yaml, catalog-info.yaml, 'https://example.com/x.yaml']
";

#[test]
fn documents_locations_and_neighbours_are_joined() {
    let mut catalogue = Catalogue::of_files(["ledger/catalog-info.yaml".to_owned()]);
    let first = catalogue.next_file().unwrap();
    catalogue.read(&first, SERVICE).unwrap();
    assert_eq!(catalogue.next_file().unwrap(), "ledger/ui/component.yaml");
    assert_eq!(catalogue.next_file(), None);
    let consumer = "kind: component\nmetadata: {name: ui}\nspec: {consumesApis: Entries}";
    catalogue.read("ui.yaml", consumer).unwrap();
    assert_eq!(
        catalogue.lines(),
        [
            "- component:ledger (ledger/catalog-info.yaml): owner team-books; lifecycle production; provides api:entries, api:tax/rates; Keeps the books.",
            "- api:entries (ledger/catalog-info.yaml): type openapi; defined in contracts/entries.yaml; consumed by component:ui",
            "- component:ui (ui.yaml): consumes api:entries",
        ]
    );
}

#[test]
fn a_file_without_entities_is_no_error() {
    for text in ["", "# Soon.\n", "---\n", "just words", "- a\n- list\n"] {
        let mut catalogue = Catalogue::default();
        assert_eq!(catalogue.read("catalog-info.yaml", text), Ok(()), "{text}");
        assert!(catalogue.lines().is_empty());
    }
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    let text = "kind: API\n---\nkind: Component\nspec: a: b\n";
    let error = Catalogue::default()
        .read("catalog-info.yml", text)
        .unwrap_err();
    assert!(error.starts_with("catalog-info.yml:4: "), "{error}");
}

#[test]
fn the_address_may_name_the_backend_or_its_catalogue() {
    for path in ["/portal", "/portal/", "/portal/api", "/portal/api/catalog/"] {
        let url = api::endpoint(&format!("http://127.0.0.1{path}")).unwrap();
        assert_eq!(url.path(), "/portal/api/catalog/entities/by-refs");
    }
}

#[test]
fn in_a_large_catalogue_the_changed_service_and_its_api_come_first() {
    let mut catalogue = Catalogue::of_files(["shop/catalog-info.yaml".to_owned()]);
    let api = |name: &str| format!("---\nkind: API\nmetadata: {{name: {name}}}\n");
    let others: String = (0..60).map(|n| api(&format!("other{n}"))).collect();
    catalogue
        .read("all.yaml", &(others + &api("orders")))
        .unwrap();
    let shop = "kind: Component\nmetadata: {name: shop}\nspec: {providesApis: [orders]}";
    catalogue.read("shop/catalog-info.yaml", shop).unwrap();
    let lines = catalogue.lines();
    assert_eq!(lines.len(), MAX_SHOWN);
    assert!(lines[0].starts_with("- api:orders") && lines[1].starts_with("- component:shop"));
}
