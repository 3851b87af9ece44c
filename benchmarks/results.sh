#!/usr/bin/env bash
# The commands behind the gradient methods' tables in docs/results.md.
# Finished runs are not repeated.
#
#     benchmarks/results.sh DATA TABLE...
#
# DATA holds diving/ and rehab/, each with train.csv and test.csv, and digits/ and pacs/, each with
# {train,test}/domain/class/file. A TABLE is one of the functions below.
set -euo pipefail
data=$1
out=${OUT:-runs}

diving() {
    everlearn bench "$data/diving/train.csv" --test "$data/diving/test.csv" --scenario grade \
        --set test_shots=10 --set bfloat16=always --cache "$out/cache" --out "$out/diving" "$@"
}
rehab() {
    everlearn bench "$data/rehab/train.csv" --test "$data/rehab/test.csv" --out "$out/rehab" "$@"
}
images() {
    everlearn bench "$data/$1/train" --test "$data/$1/test" --out "$out/$1" \
        --set bfloat16=always --set whole_matrix=false "${@:2}"
}
commas() {
    local IFS=,
    echo "$*"
}

score_methods=joint,finetune,finetune:learning_rate=3e-5,base-only,frozen,si,ewc,lwf,mer,derpp
score_methods+=,topic,gem,feature-mer,slca,nc-fscil,magr

diving_methods() {
    diving --methods $score_methods --sweep base=true,false --seeds 5
}
rehab_methods() {
    rehab --scenario grade --set test_shots=10 --methods $score_methods --sweep base=true,false \
        --seeds 5
}
rehab_exercises() {
    rehab --scenario domain --methods joint,finetune,magr --seeds 5
}
magr_ablations() {
    diving --study ablations --sweep base=true,false --seeds 5
}
magr_studies() {
    diving --methods magr,feature-mer --seeds 3 \
        --study={memory-size,label-noise,label-scarcity,difficulty,online,drift}
}
digits_methods() {
    local methods=(
        icon lae l2p s-prompts dualprompt coda-prompt
        joint finetune base-only frozen ewc si lwf mer derpp slca ncm ranpac
    )
    images digits --scenario versatile --methods "$(commas "${methods[@]}")" --seeds 3 \
        --study cast --study classifier --set size=56 --set kept_shots=100 --set epochs=2 \
        --set head_only_epochs=1 --set batch_size=12 --set replay_size=12 --set fisher_samples=30
}
pacs_scenarios() {
    for scenario in class domain versatile cross-domain; do
        images pacs --scenario $scenario --methods finetune,lae,icon,ranpac,joint --seeds 1 \
            --set size=112 --set epochs=2 --set head_only_epochs=1 --set adapters_at=last \
            --set blocks=2 --cache "$out/cache"
    done
}

# keep draws nothing at random and ignores the order of lessons, so one seed says all.
# Four settings for each method, on held-out training rows.
score_tuning() {
    local grid=(
        finetune:learning_rate={1e-4,3e-5}:encoder_slowdown={1,0.1}
        ewc:ewc_weight={10,1000}:encoder_slowdown={1,0.1}
        si:si_weight={1,100}:encoder_slowdown={1,0.1}
        lwf:distillation_weight={1,10}:encoder_slowdown={1,0.1}
        mer:replay_size={3,10}:encoder_slowdown={1,0.1}
        derpp:output_weight={1,0.2}:encoder_slowdown={1,0.1}
        topic:anchor_weight={1,0.1}:encoder_slowdown={1,0.1}
        gem:learning_rate={1e-4,3e-5}:encoder_slowdown={1,0.1}
        feature-mer:replay_size={3,10}:encoder_slowdown={1,0.1}
        slca:rank={8,32}:encoder_slowdown={0.01,0.1}
        nc-fscil:collapse_weight={1,0.1}:replay_size={3,10}
        magr:replay_size={3,10}:encoder_slowdown={1,0.1}
    )
    local flags=(--methods "$(commas "${grid[@]}")" --set folds=3 --seeds 3)
    diving "${flags[@]}" --sweep base=true,false
    rehab "${flags[@]}" --scenario domain
}

# Three settings for each method's own weight, with one adapter in the last block for speed.
label_tuning() {
    local grid=(
        ewc:ewc_weight={10,500,25000}
        si:si_weight={1,50,2500}
        lwf:distillation_weight={0.3,1,3}
        mer:replay_size={3,8,24}
        derpp:output_weight={0.03,0.2,1}
        slca:encoder_slowdown={0.01,0.1,1}
        lae:ema_decay={0.99,0.999,0.9999}
        icon:distillation_weight={0.3,1,3}
    )
    images digits --scenario versatile --methods "$(commas "${grid[@]}")" --set folds=5 --seeds 1 \
        --set size=56 --set kept_shots=100 --set epochs=2 --set head_only_epochs=1 \
        --set batch_size=12 --set adapters_at=last --set blocks=1
}

for table in "${@:2}"; do
    "$table"
done
