//! Rewrites a finished formula into what a person would have written.

use super::{Cel, Holds, Loop, Op, Step};

pub fn tidy(cel: &Cel) -> Cel {
    with_lists(&shortened(cel))
}

fn shortened(cel: &Cel) -> Cel {
    let cel = cel.map_parts(shortened);
    let step = match cel.op() {
        Op::And | Op::Or => without_guard(&cel).or_else(|| with_joined_loops(&cel)),
        Op::Loop(Loop::All | Loop::Exists, _) => without_loop(&cel),
        Op::Add => with_one_sum(&cel),
        _ => None,
    };
    step.filter(|step| *step != cel).map_or(cel, |step| shortened(&step))
}

/// The formula where a chain of fields is there or is not. A read of what is not there stays as it is.
fn given(cel: &Cel, path: &Cel, is_there: bool) -> Cel {
    cel.replace(&|part| match (part.view(), is_there) {
        ((Op::Present, [read]), true) if path.extends(read) => Some(true.into()),
        ((Op::OrValue, [read, _]), true) if read.present().parts().iter().all(|it| path.extends(it)) => {
            Some(read.clone())
        }
        ((Op::Present, [read]), false) if read.extends(path) => Some(false.into()),
        ((Op::OrValue, [read, default]), false) if read.extends(path) => Some(default.clone()),
        _ => None,
    })
}

/// The longest chains that go through `path` and fail if it is missing.
fn reads<'c>(cel: &'c Cel, path: &Cel, found: &mut Vec<&'c Cel>) {
    match cel.view() {
        (Op::Present | Op::OrValue, [read, ..]) if read.extends(path) => {}
        _ if cel.extends(path) => found.extend(Some(cel).filter(|cel| !found.contains(cel))),
        (_, parts) => parts.iter().for_each(|part| reads(part, path, found)),
    }
}

/// Replaces a test for a field by `orValue`, if some default gives what the formula gives without the field.
fn without_guard(junction: &Cel) -> Option<Cel> {
    let mut guards: Vec<&Cel> = Vec::new();
    for operand in
        junction.parts().iter().flat_map(|part| part.operands(&Op::And)).flat_map(|part| part.operands(&Op::Or))
    {
        let bare = operand.operands(&Op::Not).first()?;
        guards.extend(bare.parts().first().filter(|path| *bare.op() == Op::Present && !guards.contains(path)));
    }
    guards.sort_by_key(|path| std::cmp::Reverse(path.size()));
    let rejoined = |path: &Cel, change: &dyn Fn(&Cel, &Cel) -> Option<Cel>| {
        let concerned: Vec<Cel> = junction.parts().iter().filter(|part| part.contains(path)).cloned().collect();
        let changed = change(&Cel::new(junction.op().clone(), concerned.clone()), path)?;
        let kept = junction.parts().iter().filter(|part| !concerned[1..].contains(part));
        Some(Cel::new(
            junction.op().clone(),
            kept.map(|part| if *part == concerned[0] { changed.clone() } else { part.clone() }),
        ))
    };
    guards.iter().find_map(|path| rejoined(path, &with_default)).or_else(|| {
        // A guard that has to stay makes any `orValue` beside it needless.
        let relied_on = |group: &Cel, path: &Cel| {
            let guard = if *group.op() == Op::And { path.present() } else { !path.present() };
            let plain = group.map_parts(|part| if *part == guard { part.clone() } else { given(part, path, true) });
            (group.parts().contains(&guard) && plain != *group).then_some(plain)
        };
        guards.iter().find_map(|path| rejoined(path, &relied_on))
    })
}

fn with_default(formula: &Cel, path: &Cel) -> Option<Cel> {
    let (there, missing) = (given(formula, path, true), given(formula, path, false));
    let mut found = Vec::new();
    reads(&there, path, &mut found);
    let fits = |candidate: &Cel| given(candidate, path, false) == missing;
    let read = match found[..] {
        // A test for a longer chain may still be there.
        [] => return Some(there.clone()).filter(|it| fits(it) && it != formula),
        [read] if read.present() == path.present() && !there.any(&mut |part| *part.op() == Op::Optional) => read,
        _ => return None,
    };
    let Op::Field(Step { holds, .. }) = read.op() else { return None };
    let (empty_list, empty_map) = (Cel::leaf(Op::List), Cel::leaf(Op::Map));
    let is_range = there.any(&mut |part| matches!(part.view(), (Op::Loop(..), [range, _]) if range == read));
    let is_keyed = there.contains(&read.wrapped(Op::Keys));
    let mut defaults = match holds {
        Holds::List => vec![empty_list],
        Holds::Anything if is_range => vec![empty_list],
        Holds::Map => vec![empty_map],
        Holds::Anything if is_keyed => vec![empty_map],
        Holds::Text => vec!["".into(), "0".into()],
        Holds::Number => vec![0.into()],
        Holds::Bool => vec![false.into(), true.into()],
        Holds::Anything => vec!["".into()],
    };
    // A borrowed value reads oddly, but is better than spelling out a long chain twice.
    if read.prefixes().filter(|it| it.is_optional_step()).count() > 1 {
        there.any(&mut |part| {
            defaults.extend(
                if let (Op::Equal, [subject, value]) = part.view()
                    && subject == read
                    && value.is_literal()
                {
                    Some(value.clone())
                } else {
                    None
                },
            );
            false
        });
    }
    let with = |default: &Cel| {
        there.replace(&|part| match part.view() {
            (Op::Present | Op::OrValue, [other, ..]) if other.extends(path) => Some(part.clone()),
            _ => (part == read).then(|| read.or_value(default)),
        })
    };
    defaults.iter().map(with).find(fits)
}

/// One loop in place of several with the same body, or else with the same range.
fn with_joined_loops(junction: &Cel) -> Option<Cel> {
    let kind = if *junction.op() == Op::And { Loop::All } else { Loop::Exists };
    let loops = || junction.parts().iter().filter(|part| matches!(part.op(), Op::Loop(it, _) if *it == kind));
    let variable = Cel::fresh_variable();
    let is_list = |cel: &Cel| *cel.parts()[0].op() != Op::Keys && !matches!(cel.parts()[1].op(), Op::Bool(_));
    let alike = |is_alike: &dyn Fn(&Cel, &Cel) -> bool| {
        loops()
            .map(|first| loops().filter(|other| is_alike(first, other)).collect::<Vec<_>>())
            .find(|group| group.len() > 1)
    };
    let (group, joined) = match alike(&|one, other| {
        is_list(one) && is_list(other) && one.parts()[1] == other.parts()[1]
    }) {
        Some(group) => {
            let joined = joined_ranges(group.iter().copied()).looped(kind, &variable, &group[0].body_with(&variable));
            (group, joined)
        }
        None => {
            let group = alike(&|one, other| one.parts()[0] == other.parts()[0])?;
            let body = Cel::new(junction.op().clone(), group.iter().map(|it| it.body_with(&variable)));
            let joined = group[0].parts()[0].looped(kind, &variable, &body);
            (group, joined)
        }
    };
    let kept = junction.parts().iter().filter(|part| !group[1..].contains(part));
    Some(Cel::new(junction.op().clone(), kept.map(|part| if part == group[0] { joined.clone() } else { part.clone() })))
}

/// One sum over joined lists, in place of the same sum over each.
fn with_one_sum(total: &Cel) -> Option<Cel> {
    let summed = |part: &Cel| match part.view() {
        (Op::Method("sum"), [list])
            if matches!(list.op(), Op::Loop(Loop::Map, _)) && *list.parts()[0].op() != Op::Keys =>
        {
            Some(list.clone())
        }
        _ => None,
    };
    let lists: Vec<Cel> = total.parts().iter().map(summed).collect::<Option<_>>()?;
    let (first, variable) = (lists.first()?, Cel::fresh_variable());
    let joined =
        || joined_ranges(lists.iter()).looped(Loop::Map, &variable, &first.body_with(&variable)).method("sum", []);
    lists.iter().all(|list| list.parts()[1] == first.parts()[1]).then(joined)
}

/// Lists of different types can be joined only where the checker does not see them.
fn joined_ranges<'c>(loops: impl Iterator<Item = &'c Cel>) -> Cel {
    let mut ranges: Vec<&Cel> = loops.flat_map(|it| it.parts()[0].operands(&Op::Add)).collect();
    ranges.sort_by_key(|range| range.last_key().map(str::len));
    Cel::new(
        Op::Add,
        ranges.into_iter().map(|range| if *range.op() == Op::Dyn { range.clone() } else { range.wrapped(Op::Dyn) }),
    )
}

/// A search for a few known keys is a test of each, and a search for one item is `in`.
fn without_loop(cel: &Cel) -> Option<Cel> {
    let is_all = matches!(cel.op(), Op::Loop(Loop::All, _));
    let (range, variable) = (cel.parts().first()?, Cel::fresh_variable());
    let body = if is_all { !cel.body_with(&variable) } else { cel.body_with(&variable) };
    let sought = |test: &Cel| match test.view() {
        (Op::Equal, [one, other]) if *one == variable && !other.contains(&variable) => Some(other.clone()),
        (Op::Equal, [other, one]) if *one == variable && !other.contains(&variable) => Some(other.clone()),
        _ => None,
    };
    let sought: Vec<Cel> = body.operands(&Op::Or).iter().map(sought).collect::<Option<_>>()?;
    let found = match (range.view(), &sought[..]) {
        ((Op::Keys, [map]), _) if sought.len() <= 3 => {
            let is_object = *map.op() == Op::Dyn;
            let map = map.operands(&Op::Dyn).first()?.operands(&Op::OrValue).first()?;
            let step = Step { is_index: !is_object, ..Step::optional(Holds::Anything) };
            Cel::one_of(sought.iter().map(|key| map.field(key, step).present()))
        }
        (_, [item]) => item.with(Op::In, range),
        _ => return None,
    };
    Some(if is_all { !found } else { found })
}

/// `a == 'x' || a == 'y'` as `a in ['x', 'y']`.
fn with_lists(cel: &Cel) -> Cel {
    let cel = cel.map_parts(with_lists);
    let is_and = match cel.op() {
        Op::And => true,
        Op::Or => false,
        _ => return cel,
    };
    let test = |part: &Cel| match if is_and { !part } else { part.clone() }.view() {
        (Op::Equal, [subject, value]) if matches!(value.op(), Op::Str(_) | Op::Int(_)) => {
            Some((subject.clone(), value.clone()))
        }
        _ => None,
    };
    let tests: Vec<Option<(Cel, Cel)>> = cel.parts().iter().map(test).collect();
    let merged = cel.parts().iter().zip(&tests).filter_map(|(part, own)| {
        let Some((subject, value)) = own else { return Some(part.clone()) };
        let is_alike =
            |(other, it): &&(Cel, Cel)| other == subject && it.as_str().is_some() == value.as_str().is_some();
        let mut values: Vec<&Cel> = tests.iter().flatten().filter(is_alike).map(|(_, value)| value).collect();
        values.sort_by_key(|value| value.as_str() == Some("*"));
        let listed = subject.with(Op::In, Cel::list(values.iter().copied()));
        match values[..] {
            [_] => Some(part.clone()),
            _ => (values[0] == value).then(|| if is_and { !listed } else { listed }),
        }
    });
    // A reader looks for a guard before what it guards.
    let mut parts: Vec<Cel> = merged.collect();
    for index in 1..parts.len() {
        let guard = if is_and { parts[index].clone() } else { !&parts[index] };
        let path = guard.parts().first().filter(|_| *guard.op() == Op::Present);
        if let Some(first) = path.and_then(|path| parts[..index].iter().position(|earlier| earlier.contains(path))) {
            parts[first..=index].rotate_right(1);
        }
    }
    Cel::new(cel.op().clone(), parts)
}
