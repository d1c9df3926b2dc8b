"""What each metric of a finding means, for the audit's page and for the docs."""

from secure_vfl.runtime.views import Stake

MEASURES = {
    "auc": "how well the labels are ranked, where 0.5 is chance. For ridge, the positive class is "
    "the top tenth of the labels",
    "precision": "the share of the named rows that are rightly named, as of the rare class or as "
    "drawn",
    "label_rank": "for ridge, the rank correlation between a guess and each label's distance from "
    "the mean",
    "labels_up_to_sign": "the share of the labels whose distance from the mean is read to within "
    "0.01 standard deviations. It works under the samplers that use leverage",
    "labels_read": "the share of labels that are guessed rightly or, for ridge, put on the right "
    "side of their mean. The baseline always guesses the commoner",
    "flags_found": "of the people who have the partners' rarest flag, the share found among as "
    "many guesses. Only for a flag that at most a tenth have, in up to 5,000 rows",
    "parts_from_figures": "the share of test rows whose part at the partners is put on the right "
    "side of its mean. The attacker is granted its own coefficients and the values of those parts. "
    "The baseline has those and the labels too",
    "value_from_retraining": "the share of tries in which the added person's value at the partners "
    "is read to within a quarter of a standard deviation, up to its sign. Of several columns, it "
    "is one sum over them",
    "asked_found": "how well a partner tells those who are scored from those who are not, where "
    "0.5 is chance. It looks for each of its people in what it was sent, and compares the kinds "
    "and sizes of the messages for its own people with those for strangers",
    "correlation": "between a guess and the partner's column that is exposed most",
    "gram_recovered": "the share of the squared correlations between columns that the server can "
    "explain",
    "explained": "the share of the target's sum of squares that the label party explains from its "
    "gradients. Even with no rotation, a column is explained only as far as it follows the label "
    "party's",
    "closeness": "1 less the relative error of an estimate, so 1 is exact. It is not the size of "
    "what is estimated",
    "records_recovered": "the number of records decoded from the Gram matrix",
    "records_by_differencing": "the number of records decoded from the difference of two columns",
    "rows_identified": "the number of sampled rows named from the Gram matrix",
    "records_from_retraining": "the share of tries in which the added record is decoded, up to its "
    "sign and to within 0.05 standard deviations",
    "records_from_scores": "the share of records decoded from scores, right in every column that "
    "the model uses. A fifth of the records count as known, and the attack is scored on up to "
    "2,000 others",
    "records_from_margins": "the share of records decoded from margins, counted as for scores",
    "records_guessed": "the share of records that are right, if a score that leaves a choice is "
    "given its likeliest record. Rounding lowers it less than it does decoding",
    "records_from_the_pilot": "the share of records decoded from what --sampler two-stage shows "
    "the label party",
    "records_from_the_model": "the share of records decoded from the coefficients. The attacker is "
    "granted the columns' levels and their shares, but no record. Only if all the partners' "
    "columns have at most 20 values",
    "share_linked": "the share of rows followed from one round to the next",
    "share_exact": "the share of sampled rows for which one party's exact sampling score is read "
    "or, under sealed, the share of a partner's rows that are read",
    "share_unmasked": "the share of masked values that a role finds in all that it decrypts or is "
    "sent. It is 0 unless a mask is missing",
}
COUNTS = "records_recovered", "records_by_differencing", "rows_identified"
"""All the others run from 0 to 1."""
STAKES = {
    Stake.RECORDS: [x for x in MEASURES if x.startswith("records_")] + ["share_unmasked"],
    Stake.LABELS: ["auc", "precision", "label_rank", "labels_up_to_sign", "labels_read"],
    Stake.ROWS: [
        "correlation",
        "rows_identified",
        "share_linked",
        "share_exact",
        "flags_found",
        "asked_found",
        "parts_from_figures",
        "value_from_retraining",
    ],
    Stake.TOTALS: ["gram_recovered", "explained", "closeness"],
}
"""What a finding by each metric is about."""
