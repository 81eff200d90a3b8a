//! Spreads partitions evenly over members, moving as few as it can.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::protocol::Subscription;
use crate::Partition;

/// Each member's partitions, in the order of `members`.
pub(super) fn assign(members: &[Subscription]) -> Vec<BTreeSet<Partition>> {
    let mut shares: Vec<Vec<Partition>> = vec![Vec::new(); members.len()];
    // A member that slept through a rebalance still claims what it had before it.
    let mut newest_first: Vec<usize> = (0..members.len()).collect();
    newest_first.sort_by_key(|&member| Reverse(members[member].generation));
    let mut claimed = HashSet::default();
    for member in newest_first {
        let owned =
            members[member].owned.iter().filter(|partition| members[member].covers(partition));
        shares[member].extend(owned.filter(|partition| claimed.insert(*partition)).cloned());
    }
    let mut counts = BTreeMap::new();
    for (topic, &count) in members.iter().flat_map(|member| &member.topics) {
        counts.entry(topic).and_modify(|most: &mut i32| *most = count.max(*most)).or_insert(count);
    }
    for (topic, count) in counts {
        let partitions = (0..count).map(|index| Partition { topic: topic.clone(), index });
        for partition in partitions.filter(|partition| !claimed.contains(partition)) {
            let able = (0..members.len()).filter(|&member| members[member].covers(&partition));
            if let Some(lightest) = able.min_by_key(|&member| shares[member].len()) {
                shares[lightest].push(partition);
            }
        }
    }
    level(members, &mut shares);
    shares.into_iter().map(BTreeSet::from_iter).collect()
}

/// Moves partitions from the fullest members to the emptiest until no move would narrow a gap.
fn level(members: &[Subscription], shares: &mut [Vec<Partition>]) {
    // Giving from the end takes a part of every topic, and not all of one that may be the busy one.
    for share in shares.iter_mut() {
        share.sort_unstable_by(|a, b| (a.index, &a.topic).cmp(&(b.index, &b.topic)));
    }
    let mut hopeless = HashSet::default();
    let mut order: Vec<usize> = (0..members.len()).collect();
    loop {
        order.sort_by_key(|&member| shares[member].len());
        let mut pairs =
            order.iter().rev().flat_map(|&giver| order.iter().map(move |&taker| (giver, taker)));
        let is_open = |pair: &(usize, usize)| {
            shares[pair.0].len() > shares[pair.1].len() + 1 && !hopeless.contains(pair)
        };
        let Some((giver, taker)) = pairs.find(is_open) else { return };
        match shares[giver].iter().rposition(|partition| members[taker].covers(partition)) {
            Some(index) => {
                let partition = shares[giver].remove(index);
                shares[taker].push(partition);
            }
            None => drop(hopeless.insert((giver, taker))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(topics: &[(&str, i32)]) -> Subscription {
        let topics = topics.iter().map(|(topic, count)| ((*topic).into(), *count)).collect();
        Subscription { topics, ..Subscription::default() }
    }

    /// Runs one rebalance through the encodings, and counts the partitions taken from members.
    fn rebalance(members: &mut [Subscription]) -> usize {
        let sent: Vec<_> =
            members.iter().map(|it| Subscription::decode(it.encode().unwrap()).unwrap()).collect();
        let generation = members.iter().map(|it| it.generation + 1).max().unwrap();
        let mut moved = 0;
        for (member, share) in members.iter_mut().zip(assign(&sent)) {
            moved += member.owned.difference(&share).count();
            (member.owned, member.generation) = (share, generation);
        }
        moved
    }

    #[test]
    fn members_come_and_go_with_even_shares_and_the_fewest_moves() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut members: Vec<Subscription> = Vec::new();
        for _ in 0..200 {
            let joins = members.len() < 2 || (members.len() < 12 && random.bool());
            if joins {
                members.push(member(&[("a", 31), ("b", 6)]));
            } else {
                members.swap_remove(random.usize(..members.len()));
            }
            let moved = rebalance(&mut members);
            assert_eq!(moved, if joins && members.len() > 1 { 37 / members.len() } else { 0 });
            let all: BTreeSet<_> = members.iter().flat_map(|member| &member.owned).collect();
            let sizes: Vec<_> = members.iter().map(|member| member.owned.len()).collect();
            assert_eq!((all.len(), sizes.iter().sum()), (37, 37));
            assert!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= 1, "{sizes:?}");
        }
    }

    #[test]
    fn a_partition_goes_only_to_a_member_that_knows_it() {
        let mut members = [member(&[("a", 2)]), member(&[("a", 4), ("b", 6)])];
        rebalance(&mut members);
        assert_eq!([members[0].owned.len(), members[1].owned.len()], [2, 8]);
        assert!(members[0].owned.iter().all(|partition| members[0].covers(partition)));
    }

    #[test]
    fn the_newer_claim_to_a_partition_wins() {
        let mut members = [member(&[("a", 2)]), member(&[("a", 2)])];
        let first = BTreeSet::from([Partition { topic: "a".into(), index: 0 }]);
        (members[0].owned, members[1].owned, members[1].generation) =
            (first.clone(), first.clone(), 3);
        rebalance(&mut members);
        assert_eq!(members[1].owned, first);
    }
}
