// Reads a graph file. docs/files.md introduces the format, and this comment has the rest.
//
// Top level
//   mesh.devices  The ranks, in row-major order.
//   cluster       `ranks_per_host` and `slices` are 1 by default, and `topology` names a topology
//                 file. Ranks fill the hosts in order. Paths start from the graph file's folder.
//   even          If true, dimensions are split only into equal parts. Otherwise a dimension may be
//                 split unevenly, by XLA's rule.
//   same_layout   Ties tensors to one layout, such as a parameter and its gradient.
//
// Tensors
//   spec     Pins the layout: ["data", null], or {"spec": [null, null], "partial": ["model"]}. An
//            input without a pin is assumed to arrive in whichever layout is best. An output is a
//            partial sum only if its spec says so.
//   copies   How many copies count towards memory, in place of the rule in memory.hpp. Use 0 for a
//            tensor that reuses another's memory.
//   like     Names an earlier tensor, whose strategy this one shares. Both need the same pin, and
//            their operations the same kind, equation, shapes and types. The earlier operation's
//            `whole`, `linear`, `flops`, `lengths` and `strategies` count for both.
//   settled  If true, the tensor is moved once for all its uses, and is not a partial sum.
//            Otherwise each use moves it anew.
//   until    The tensor stays in memory at least until the named tensor is made.
//
// Kinds of operation
//   einsum   Each mesh axis splits one letter of the `equation`, or none. If the output lacks that
//            letter, the output is a partial sum.
//   map      The same, for work that is bound by memory. A map may have no inputs, and its output
//            may have new letters.
//   reshape  Has the strategies that move no data.
//   custom   Each of its `strategies` has `inputs` and `output` layouts, written like a spec, and
//            one device's `flops` or `seconds`.
//   repeat   Runs its `ops` `times` times, with the same strategies in every round. In its list
//            `carry`, {"name": "x", "first": "embedded", "next": "x_next"} makes x the tensor
//            `embedded` in the first round, and later the previous round's `x_next`. After the
//            repeat, a name stands for its last value. Repeats do not nest.
//
// Further fields of an einsum or a map. In an equation, "_" is a dimension that stays whole.
//   whole    The letters that cannot be split, as in a softmax or a maximum.
//   flops    The arithmetic of the whole operation. For an einsum, the equation gives the default.
//   linear   If true, partial sums pass through: a map if all its inputs are partial, as in an
//            addition, and an einsum if any one input is.
//   lengths  For a letter whose dimensions differ in length, a number that divides all those
//            lengths. The letter's number of parts must divide that number.
//   times    How often the operation runs.
//   fetches  For each input, how often it is moved.
//
// An operation takes the longer of its arithmetic and its memory traffic, on the device with the
// largest shards. Moving an argument costs what plan_reshard() predicts.
//
// Limits
//   A file has at most 16 MiB, 32 levels of nesting, 50,000 tensors and 4,096 devices.
//   An operation has at most 4,096 inputs and 4,096 strategies, and a repeat 100,000 rounds.
//   All strategies together have at most 500,000 layouts, and 5 million more through `like`.
//   The integer program has at most 2 million `moves` variables.
//   Axes that split one dimension do so in the mesh's order, unless a pin or a custom strategy
//   says otherwise.
#pragma once

#include "base/json.hpp"
#include "sharding/planner/graph.hpp"

namespace ringlet::planner {

/// The paths in the result's blueprint are as the file has them.
Graph read_graph(const Json& file);

}  // namespace ringlet::planner
