import torch

from synthformer.models.heads import TransducerHead


@torch.no_grad()
def test_predicting_token_by_token_equals_predicting_the_whole_text():
    torch.manual_seed(0)
    head, tokens = TransducerHead(4, 9, 6, predictor_layers=2), torch.randint(9, (3, 5))
    outputs, state = [], None
    for token in tokens.split(1, dim=1):
        output, state = head.predict(token, state)
        outputs.append(output)
    torch.testing.assert_close((torch.cat(outputs, 1), state), head.predict(tokens))
