//! An issue's card in a project, whose column is its Status field.

use serde::Deserialize;
use serde_json::{Value, json};

use super::take;
use crate::github::{Gh, GithubError, Repository};

pub struct Card {
    /// The id of the column that it is in.
    pub column: Option<String>,
    columns: Vec<Column>,
    /// The variables that name its Status field.
    address: Value,
}

#[derive(Deserialize)]
struct Column {
    id: String,
    name: String,
}

impl Card {
    pub fn find(
        gh: &Gh,
        repository: &Repository,
        number: u32,
        project: &str,
    ) -> Result<Option<Self>, GithubError> {
        let variables =
            json!({"owner": repository.owner, "name": repository.name, "number": number});
        // Its other projects may have no Status field, or be closed to the token.
        let (data, gaps) = gh.graphql_partial(include_str!("cards.graphql"), variables)?;
        let cards = data["repository"]["issue"]["projectItems"]["nodes"].as_array();
        let is_meant = |card: &&Value| {
            card["project"]["title"].as_str().map(str::to_lowercase) == Some(project.to_lowercase())
        };
        let card = cards.into_iter().flatten().find(is_meant).cloned();
        if let Some(gap) = gaps.into_iter().find(|gap| gap.is_forbidden && card.is_none()) {
            return Err(GithubError::Refused(gap.why));
        }
        Ok(card.map(|mut card| Self {
            column: card["fieldValueByName"]["optionId"].as_str().map(Into::into),
            columns: take(&mut card, "/project/field/options").unwrap_or_default(),
            address: json!({
                "project": card["project"]["id"],
                "card": card["id"],
                "field": card["project"]["field"]["id"],
            }),
        }))
    }

    /// The id of a column. Boards differ in letter case, and put emoji before the name.
    pub fn column_called(&self, name: &str) -> Option<String> {
        let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        self.columns.iter().find(|it| letters(&it.name) == letters(name)).map(|it| it.id.clone())
    }

    pub fn move_to(&self, gh: &Gh, column: Option<&str>) -> Result<(), GithubError> {
        if self.column.as_deref() == column {
            return Ok(());
        }
        let mut variables = self.address.clone();
        let mutation = match column {
            Some(column) => {
                variables["column"] = column.into();
                include_str!("move_card.graphql")
            }
            None => include_str!("clear_card.graphql"),
        };
        gh.graphql::<Value>(mutation, variables).map(drop)
    }
}
