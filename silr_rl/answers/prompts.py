"""Every prompt about a question. They are built from its text and evidence, and never from its gold."""

from silr_rl.answers.pools import Question
from silr_rl.models.requests import Messages, chat

_SUM = "Question: A shelf holds 4 boxes of 6 mugs. Then 5 mugs break. How many mugs are left?"
_PASSAGES = (
    "Passages:\n- Mira Tolland: Mira Tolland is a painter who was born in Eastwick.\n"
    "- Eastwick: Eastwick is a town on the river Ouse.\n\nQuestion: On which river does Mira Tolland's birthplace lie?"
)
_WORKED = {
    "arithmetic": (_SUM, "The boxes hold 4 * 6 = 24 mugs.\nThen 24 - 5 = 19 mugs are left.\nA: 19"),
    "retrieval": (_PASSAGES, "Mira Tolland was born in Eastwick.\nEastwick is on the river Ouse.\nA: Ouse"),
}
_DIRECT = {"arithmetic": (_SUM, '{"answer": "19"}'), "retrieval": (_PASSAGES, '{"answer": "Ouse"}')}

JUDGE = "Which answer to the question is correct?"  # asked once the model has replied to `worked_prompt`


def worked_prompt(question: Question) -> Messages:
    system = "Answer the question. Reason in a few short steps, one a line. End with a line `A: ` and the answer alone."
    return chat(system, *_WORKED[question.task], _posed(question))


def direct_prompt(question: Question) -> Messages:
    system = 'Answer the question in as few words as you can. Reply in JSON: {"answer": "..."}'
    return chat(system, *_DIRECT[question.task], _posed(question))


def _posed(question: Question) -> str:
    passages = "".join(f"- {passage}\n" for passage in question.evidence)
    return (f"Passages:\n{passages}\n" if passages else "") + f"Question: {question.question}"
