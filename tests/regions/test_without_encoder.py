def test_regions_say_that_they_need_the_encoder(collection, api, as_user, admin):
    asked = api(admin).post("/api/v1/queries/?box=0,0,0.5,0.5", {"image_id": 1})
    for response in (
        asked,
        api(admin).post("/api/v1/regions/index/"),
        as_user(admin).get("/regions/"),
    ):
        assert "The encoder is switched off" in response.text
