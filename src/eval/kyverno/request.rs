//! The variables that Kyverno derives from a request.

use std::cell::OnceCell;

use crate::eval::{Admission, Cluster, Requester, Semantics};
use crate::kube::pod_security::CONTAINER_LISTS;
use crate::kube::{Image, Operation, pod_template_path};
use crate::lang::Fault;
use crate::lang::jmespath::{whole, with_floats};
use crate::source::Text;
use crate::yaml::{Entry, Node, Value};

/// Each is worked out when a rule first reads it, and serves all rules.
pub struct Request<'r> {
    pub admission: &'r Admission,
    pub cluster: &'r Cluster,
    review: OnceCell<Node>,
    images: OnceCell<Result<Option<Node>, Fault>>,
}

impl<'r> Request<'r> {
    pub fn new(admission: &'r Admission, cluster: &'r Cluster) -> Request<'r> {
        Request { admission, cluster, review: OnceCell::new(), images: OnceCell::new() }
    }

    pub fn variable(&self, name: &str) -> Result<Option<Node>, Fault> {
        let account = self.admission.requester.user.get("system:serviceaccount:".len()..).unwrap_or_default();
        let part = |index| account.split(':').nth(index).filter(|_| account.contains(':')).unwrap_or_default();
        Ok(Some(match name {
            "request" => self.review.get_or_init(|| self.review()).clone(),
            "images" => return self.images.get_or_init(|| self.images()).clone(),
            _ if self.is_anonymous() => return Ok(None),
            "serviceAccountNamespace" => part(0).into(),
            _ => part(1).into(),
        }))
    }

    /// Whether it comes from a test without user info.
    pub fn is_anonymous(&self) -> bool {
        self.cluster.semantics == Semantics::TestTool && self.admission.requester == Requester::default()
    }

    /// What patterns are tested on. The command line tool makes its numbers floats, and the webhook does not.
    pub fn object(&self) -> Node {
        match self.cluster.semantics {
            Semantics::Cluster => self.admission.object.clone(),
            Semantics::TestTool => with_floats(&self.admission.object),
        }
    }

    fn review(&self) -> Node {
        let Admission { object, old_object, requester, operation, .. } = self.admission;
        let mut review =
            self.admission.review().with("object", with_floats(object)).with("oldObject", with_floats(old_object));
        for (key, roles) in [("roles", &requester.roles), ("clusterRoles", &requester.cluster_roles)] {
            if !roles.is_empty() {
                review = review.with(key, Node::list(roles.iter().cloned()));
            }
        }
        if self.cluster.semantics == Semantics::Cluster {
            return review;
        }
        // The command line tool has no AdmissionReview, and fills in only a few of its fields.
        let is_filled = |entry: &&Entry| match entry.key.as_str() {
            "operation" | "namespace" | "roles" | "clusterRoles" => true,
            "object" => *operation != Operation::Delete,
            "oldObject" => matches!(operation, Operation::Update | Operation::Delete),
            "userInfo" => !self.is_anonymous(),
            _ => false,
        };
        let filled = Node::from(Value::Map(review.entries().iter().filter(is_filled).cloned().collect()));
        filled.with("namespace", self.admission.subject().at("metadata.namespace").as_str().unwrap_or("default"))
    }

    fn images(&self) -> Result<Option<Node>, Fault> {
        let kind = &self.admission.kind.name;
        let Some(keys) = pod_template_path(kind).or((kind == "Pod").then_some(&[])) else { return Ok(None) };
        let spec = self.admission.subject().under(keys).get("spec");
        let prefix: String = keys.iter().map(|key| format!("/{key}")).collect();
        let mut lists = Vec::new();
        for list in CONTAINER_LISTS {
            let mut images: Vec<(Text, Node)> = Vec::new();
            for (index, container) in whole(spec.get(list))?.items().iter().enumerate() {
                let (name, image) = (whole(container.get("name"))?, whole(container.get("image"))?);
                if let (Some(name), Some(text)) = (name.as_str(), image.as_str().filter(|it| !it.trim().is_empty())) {
                    let parsed = Image::parse(text).ok_or_else(|| Fault::error(format!("`{text}` is not an image")))?;
                    images.push((name.into(), parts(parsed, format!("{prefix}/spec/{list}/{index}/image"), image)));
                }
            }
            lists.extend((!images.is_empty()).then(|| (list, Node::map(images))));
        }
        Ok((!lists.is_empty()).then(|| Node::map(lists)))
    }
}

/// Each part has the place of the image in the manifest.
fn parts(image: Image, pointer: String, written: &Node) -> Node {
    let Image { registry, path, tag, digest } = image.completed();
    let with_tag = format!("{}/{path}:{}", registry.unwrap_or_default(), tag.unwrap_or_default());
    let reference = image.kyverno_reference();
    let parts = [
        ("registry", registry),
        ("name", path.rsplit('/').next()),
        ("path", Some(path)),
        ("tag", tag),
        ("digest", digest),
        ("reference", Some(&reference)),
        ("referenceWithTag", Some(&with_tag)),
        ("jsonPointer", Some(&pointer)),
    ];
    let placed = |node: Node| Node { span: written.span, ..node };
    placed(Node::map(parts.into_iter().filter_map(|(key, part)| Some((key, placed(part?.into()))))))
}
