//! Fills in `{{ variables }}` and `$(references)`.

use super::Variables;
use crate::kube::Operation;
use crate::lang::Fault;
use crate::lang::jmespath::{Piece, is_dynamic, pieces, to_text, whole};
use crate::lang::resolve_references;
use crate::source::{Span, Spanned};
use crate::yaml::{Entry, Node, Value};

impl Variables<'_> {
    /// Keys keep their places in the policy. Values have a place only if they come from the resource.
    pub fn substitute(&mut self, node: &Node) -> Result<Node, Fault> {
        self.fill(&resolve_references(node).map_err(Fault::Error)?)
    }

    fn fill(&mut self, node: &Node) -> Result<Node, Fault> {
        Ok(match &whole(node)?.value {
            Value::Str(text) if is_dynamic(text) => self.fill_text(text)?,
            Value::List(items) => Node::list(items.iter().map(|item| self.fill(item)).collect::<Result<Vec<_>, _>>()?),
            Value::Map(entries) => {
                let entry = |Entry { key, value }: &Entry| {
                    let filled = self.fill_text(key)?;
                    let text =
                        filled.as_str().ok_or_else(|| Fault::error(format!("the key `{}` is no string", key.value)))?;
                    Ok(Entry { key: Spanned { value: text.into(), span: key.span }, value: self.fill(value)? })
                };
                Value::Map(entries.iter().map(entry).collect::<Result<_, Fault>>()?).into()
            }
            _ => Node { span: Span::EMPTY, ..node.clone() },
        })
    }

    /// A variable that stands alone keeps its type. What is put into a longer text is searched for variables again.
    pub fn fill_text(&mut self, text: &str) -> Result<Node, Fault> {
        let mut text = std::borrow::Cow::from(text);
        loop {
            self.meter.spend(1 + text.len() / 10)?;
            let (mut filled, mut goes_on) = (String::new(), false);
            let pieces = pieces(&text);
            for piece in &pieces {
                match *piece {
                    Piece::Text(plain) => filled += plain,
                    Piece::Variable { expression, .. } if pieces.len() == 1 => return self.variable_value(expression),
                    Piece::Variable { expression, is_shallow } => {
                        let value = to_text(&self.variable_value(expression)?, self.meter)?;
                        filled += &if is_shallow { value.replace("{{", "\\{{") } else { value };
                        goes_on = !is_shallow;
                    }
                }
            }
            if !goes_on {
                return Ok(filled.replace("\\{{", "{{").into());
            }
            text = filled.into();
        }
    }

    fn variable_value(&mut self, expression: &str) -> Result<Node, Fault> {
        match self.request.admission.operation {
            _ if expression == "@" => Err(Fault::needs("the place that `{{ @ }}` stands for")),
            Operation::Delete => self.query(&expression.replace("request.object", "request.oldObject")),
            _ => self.query(expression),
        }
    }
}
