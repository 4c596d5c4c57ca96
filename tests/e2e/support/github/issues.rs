//! The fake's issues, and one project, "Roadmap", that has a card for each.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Call, GitHub, Reply, State, VIEWER};

#[derive(Default)]
pub struct Issues {
    pub by_number: BTreeMap<u64, Issue>,
    /// The viewer may comment, and no more.
    pub is_read_only: bool,
    /// As on an older Enterprise server.
    pub lacks_dependencies: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Issue {
    pub title: String,
    pub opening: Comment,
    pub is_closed: bool,
    pub is_pull_request: bool,
    pub is_locked: bool,
    /// How many open issues block it.
    pub blockers: u32,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    pub comments: Vec<Comment>,
    /// `todo`, `doing` or `done`.
    pub column: Option<String>,
    /// It is also in a project that the token may not read.
    pub has_hidden_card: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comment {
    pub author: String,
    /// Such as `OWNER` or `NONE`.
    pub association: &'static str,
    pub body: String,
}

impl Comment {
    pub fn by(author: &str, association: &'static str, body: &str) -> Self {
        Self { author: author.into(), association, body: body.into() }
    }

    fn fields(&self) -> Value {
        let author = super::author(&self.author);
        json!({"body": self.body, "author": author, "authorAssociation": self.association})
    }
}

impl GitHub {
    /// Opens an issue by a member.
    pub fn add_issue(&self, number: u64, title: &str, body: &str) {
        let opening = Comment::by(VIEWER, "MEMBER", body);
        let issue = Issue { title: title.into(), opening, ..Issue::default() };
        self.state().issues.by_number.insert(number, issue);
    }

    pub fn issue(&self, number: u64) -> Issue {
        self.state().issues.by_number[&number].clone()
    }

    pub fn edit_issue(&self, number: u64, edit: impl FnOnce(&mut Issue)) {
        edit(self.state().issues.by_number.get_mut(&number).unwrap());
    }
}

pub fn answer(state: &mut State, call: &Call) -> Option<Reply> {
    let (issues, input, viewer) = (&mut state.issues, &call.input, json!({"login": VIEWER}));
    let number = input["number"].as_u64().unwrap_or_default();
    let asks_blockers = call.query.contains("issueDependenciesSummary");
    let asked = |number, issue: &Issue| {
        let blockers = json!({"issueDependenciesSummary": {"blockedBy": issue.blockers}});
        with(fields(&state.host, number, issue), if asks_blockers { blockers } else { json!({}) })
    };
    Some(match &*call.name {
        _ if asks_blockers && issues.lacks_dependencies => {
            let message = "Field 'issueDependenciesSummary' doesn't exist on type 'Issue'";
            Reply::rest(200, json!({"errors": [{"message": message}]}))
        }
        "OpenIssues" => {
            let all = issues.by_number.iter().rev();
            let open = all.filter(|(_, issue)| !issue.is_closed && !issue.is_pull_request);
            let page = page(open, input, |(number, issue)| asked(*number, issue));
            Reply::data(json!({"viewer": viewer, "repository": {"issues": page}}))
        }
        "OneIssue" => {
            let found = issues.by_number.get(&number).map(|issue| {
                if issue.is_pull_request {
                    return json!({"__typename": "PullRequest"});
                }
                let comment = |it: &Comment| with(it.fields(), json!({"isMinimized": false}));
                let comments = page(issue.comments.iter(), input, comment);
                let more = json!({"__typename": "Issue", "comments": comments});
                with(asked(number, issue), more)
            });
            let permission = if issues.is_read_only { "READ" } else { "WRITE" };
            let repository = json!({"viewerPermission": permission, "issueOrPullRequest": found});
            let data = json!({"viewer": viewer, "repository": repository});
            match found {
                Some(_) => Reply::data(data),
                None => Reply::error(data, "NOT_FOUND", "Could not resolve to an issue"),
            }
        }
        "IssueCards" => {
            let options = [("todo", "Todo"), ("doing", "🏗 In progress"), ("done", "Done")];
            let options = options.map(|(id, name)| json!({"id": id, "name": name}));
            let column = issues.by_number[&number].column.as_ref();
            let card = json!({
                "id": number.to_string(),
                "fieldValueByName": column.map(|id| json!({"optionId": id})),
                "project": {"id": "P", "title": "Roadmap", "field": {"id": "F", "options": options}},
            });
            let with = |cards| json!({"repository": {"issue": {"projectItems": {"nodes": cards}}}});
            if !issues.by_number[&number].has_hidden_card {
                return Some(Reply::data(with(json!([card]))));
            }
            let data = with(json!([null, card]));
            let mut reply = Reply::error(data, "FORBIDDEN", "Resource not accessible");
            reply.body["errors"][0]["path"] =
                json!(["repository", "issue", "projectItems", "nodes", 0]);
            reply
        }
        "MoveCard" | "ClearCard" => {
            let issue = issues.by_number.get_mut(&input["card"].as_str()?.parse().ok()?)?;
            issue.column = input["column"].as_str().map(Into::into);
            let verb = if issue.column.is_some() { "update" } else { "clear" };
            Reply::data(
                json!({format!("{verb}ProjectV2ItemFieldValue"): {"clientMutationId": null}}),
            )
        }
        "POST repos/acme/shop/issues" => {
            let number = issues.by_number.keys().last().map_or(1, |last| last + 1);
            let issue = Issue {
                title: input["title"].as_str()?.into(),
                opening: Comment::by(VIEWER, "MEMBER", input["body"].as_str()?),
                labels: serde_json::from_value(input["labels"].clone()).ok()?,
                ..Issue::default()
            };
            let url = fields(&state.host, number, &issue)["url"].take();
            issues.by_number.insert(number, issue);
            Reply::rest(201, json!({"number": number, "html_url": url}))
        }
        _ => return change(issues, call),
    })
}

fn change(issues: &mut Issues, call: &Call) -> Option<Reply> {
    let path: Vec<_> = call.path.strip_prefix("repos/acme/shop/issues/")?.split('/').collect();
    let issue = issues.by_number.get_mut(&path[0].parse().ok()?)?;
    let names = |key: &str| serde_json::from_value::<Vec<String>>(call.input[key].clone()).unwrap();
    let add = |to: &mut Vec<String>, new: Vec<String>| {
        to.retain(|name| !new.contains(name));
        to.extend(new);
    };
    let (status, body) = match (&*call.method, &path[1..]) {
        ("POST", ["comments"]) if issue.is_locked => {
            return Some(Reply::refusal(403, "Unable to create comment because issue is locked."));
        }
        ("POST", ["comments"]) => {
            issue.comments.push(Comment::by(VIEWER, "MEMBER", call.input["body"].as_str()?));
            (201, json!({"body": call.input["body"]}))
        }
        _ if issues.is_read_only => return Some(Reply::refusal(403, "Must have triage access")),
        ("POST", ["labels"]) => {
            add(&mut issue.labels, names("labels"));
            (200, named("name", &issue.labels))
        }
        ("DELETE", ["labels", name]) => {
            let name = percent_decode_str(name).decode_utf8_lossy();
            issue.labels.remove(issue.labels.iter().position(|label| *label == name)?);
            (200, named("name", &issue.labels))
        }
        ("POST", ["assignees"]) => {
            add(&mut issue.assignees, names("assignees"));
            (201, json!({"assignees": named("login", &issue.assignees)}))
        }
        ("DELETE", ["assignees"]) => {
            issue.assignees.retain(|login| !names("assignees").contains(login));
            (200, json!({"assignees": named("login", &issue.assignees)}))
        }
        ("PATCH", []) => {
            issue.is_closed = call.input["state"] == "closed";
            (200, json!({"state": call.input["state"]}))
        }
        _ => return None,
    };
    Some(Reply::rest(status, body))
}

fn fields(host: &str, number: u64, issue: &Issue) -> Value {
    let own = json!({
        "number": number,
        "title": issue.title,
        "url": format!("https://{host}/acme/shop/issues/{number}"),
        "state": if issue.is_closed { "CLOSED" } else { "OPEN" },
        "labels": {"nodes": named("name", &issue.labels)},
        "assignees": {"nodes": named("login", &issue.assignees)},
    });
    with(own, issue.opening.fields())
}

fn page<T>(all: impl Iterator<Item = T>, input: &Value, node: impl Fn(T) -> Value) -> Value {
    let start = input["after"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let mut rest = all.skip(start);
    let nodes: Vec<_> = rest.by_ref().take(100).map(node).collect();
    let end = (!nodes.is_empty()).then(|| (start + nodes.len()).to_string());
    json!({"pageInfo": {"hasNextPage": rest.next().is_some(), "endCursor": end}, "nodes": nodes})
}

fn named(key: &str, names: &[String]) -> Value {
    names.iter().map(|name| json!({key: name})).collect()
}

fn with(mut object: Value, mut more: Value) -> Value {
    object.as_object_mut().unwrap().append(more.as_object_mut().unwrap());
    object
}
