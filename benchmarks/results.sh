#!/usr/bin/env bash
# The commands behind the tables of docs/results.md. Each prints its figures, and
# every method's lead over the first that is named. Finished runs are not repeated.
#
#     benchmarks/results.sh DATA TABLE...
#
# DATA holds diving/ and rehab/, each with train.csv and test.csv, and digits/, with
# {train,test}/domain/class/file. A TABLE is one of the functions after the helpers.
set -euo pipefail
data=$(cd "$1" && pwd)
here=$(dirname "$0")
out=${OUT:-runs}
published=icon:realign=false:encoder_slowdown=1
# As in MAGR's paper, the scoring methods read each input whole, with any idle time.
whole=(--set reader_version=2)

# Takes the name of a run folder, the training data, and then any other arguments.
bench() {
    everlearn bench --out "$out/$1" --train "$data/$2" --test "$data/${2/train/test}" \
        --cache "$out/cache" "${@:3}"
}
grades() {
    bench "$1" "$1/train.csv" --scenario grade --set test_shots=10 "${whole[@]}" "${@:2}"
}
# Takes the name of a run folder, the scenarios, and then any flags.
digits() {
    bench "$1" digits/train --scenario "$2" --set size=56 --set whole_matrix=false "${@:3}"
}
versatile() {
    digits digits/versatile versatile "$@"
}
side_by_side() {
    local IFS=,
    versatile --methods "$*"
}
rates() {
    versatile --methods "$1" --tune learning_rate="$2" --tuning-folds 2
}

# Each takes the name of a run folder, and then any other arguments.
dives() {
    bench "$1" diving/train.csv "${@:2}"
    python "$here/intervals.py" "$out/$1"
}
keep_on_dives() {
    local flags=(--scenario grade --set at_once=true --methods keep,keep:difficulty=true "${@:2}")
    dives "$1/folds" "${flags[@]}" --set folds=10 --seeds 10
    dives "$1/test" "${flags[@]}" --seeds 1
}

# EVERLEARN_I3D names the weights.
i3d_methods() {
    dives i3d/methods "$here/dives.toml" --encoder "i3d:$EVERLEARN_I3D"
}
i3d_keep() {
    keep_on_dives i3d --encoder "i3d:$EVERLEARN_I3D"
}
default_keep() {
    keep_on_dives default
}
small_frames() {
    dives small-frames --scenario grade --set at_once=true --methods keep:size=140 \
        --set folds=10 --seeds 10
}
diving_methods() {
    bench diving diving/train.csv "$here/scores.toml" "${whole[@]}" --set bfloat16=always
}
rehab_methods() {
    bench rehab rehab/train.csv "$here/scores.toml" "${whole[@]}" --set base=false
    grades rehab --set base=false --methods finetune,ewc,si
}
magr_ablations() {
    grades diving --set bfloat16=always --study ablations
    grades rehab --set base=false --study ablations
}
magr_studies() {
    for setting in online=true label_noise=9 kept_shots=5 memory_size=3; do
        grades diving --set bfloat16=always --set $setting --methods feature-mer,magr
    done
    grades diving --set bfloat16=always --methods magr,magr:difficulty=true
}
digits_tuning() {
    rates icon 1e-4,1e-3,1e-2
    rates lae 1e-5,1e-4,1e-3,1e-2
    rates $published 1e-6,1e-5,1e-4,1e-3
    rates coda-prompt 1e-6,1e-5,1e-4,1e-3
    rates s-prompts 1e-4,1e-3,1e-2,1e-1
    versatile --methods $published --tune cast_weight=0.01,1,100,1e4
    versatile --methods coda-prompt,coda-prompt:learning_rate=1e-5
}
all_digits() {
    local no_cast=$published:cast=false:whole_matrix=true
    local rivals=(icon:realign=false:learning_rate=1e-9:depth=frozen lae:whole_matrix=true s-prompts)
    side_by_side icon icon:cast=false icon:growth=false:distillation=false icon:depth=frozen \
        $published $no_cast "${rivals[@]}" ncm joint:at_once=true keep:at_once=true
    side_by_side $published $no_cast "${rivals[@]}"
}
scenarios() {
    local methods=$published,coda-prompt,icon,keep:at_once=true
    digits digits class,domain,versatile --methods $methods
    digits digits/cross-domain cross-domain --methods $methods
}
few_digits() {
    bench small digits/train "$here/labels.toml"
}
prompts() {
    local methods=keep:at_once=true
    for method in frozen l2p dualprompt; do
        methods+=,$method,$method:learning_rate=0.001
    done
    digits small versatile --set kept_shots=24 --methods $methods \
        --tune learning_rate=1e-6,1e-5,1e-4,1e-3 --tuning-folds 2 \
        --tune dualprompt:learning_rate=1e-6,1e-5,1e-4,1e-3,1e-2
}

for table in "${@:2}"; do
    "$table"
done
