"""The `sparsity` algorithm."""

from gis import TEMPORARY, make_points, make_scatter, read_column, run_algorithm


def test_rmse_increases_as_sample_count_decreases():
    xy, values = make_scatter(200)
    learning_curve = run_algorithm(
        "sparsity", INPUT=make_points(xy, v=values), FIELDS=["v"], METHODS=["idw"], OUTPUT=TEMPORARY
    )["OUTPUT"]
    assert read_column(learning_curve, "locations").tolist() == [150, 132, 100, 66, 50, 25]
    rmse, score = read_column(learning_curve, "rmse"), read_column(learning_curve, "score")
    assert rmse[0] < rmse[3] < rmse[5]
    assert 10 >= score[0] > score[5] >= 1
